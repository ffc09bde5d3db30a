// Optimum, ONNX Runtime's model builder and transformers.js all name a decoder's inputs and outputs alike.

#include <algorithm>

#include "kiln/capture/generation/decoder.h"
#include "kiln/capture/inclusion.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln::generation {
namespace {

using namespace ops;

constexpr std::string_view past_prefix = "past_key_values";

size_t output_named(const Entry& entry, const std::string& name) {
  const auto found = std::ranges::find(entry.output_names, name);
  if (found == entry.output_names.end()) fail("generation needs an output named '{}'", name);
  return found - entry.output_names.begin();
}

/// Whether the model makes its present by appending rows to its past.
bool appends(const Value* present, const Value* past) {
  const auto* concat = present->made_by<Concat>();
  return concat && concat->axis == present->rank() - 2 && present->producer()->operands().size() == 2 &&
         present->operand(0) == past;
}

}  // namespace

Module decoder_with_past(const Module& model) {
  const Entry& entry = model.entries.at(0);
  Capture capture;
  const SourceScope scope("generation");
  declare_variables(capture, model);
  const Dim count = Dim::symbol("tokens", {1, unbounded}), length = Dim::symbol("length", {1, unbounded});
  Tensors inputs{capture.input("tokens", DType::i64, {count}), capture.input("mask", DType::i64, {length})},
      arguments;
  std::vector<std::pair<size_t, size_t>> pasts_and_presents;
  for (const Value* input : entry.graph.inputs()) {
    const std::string& name = entry.input_names[input->index()];
    if (name.starts_with(past_prefix) && input->rank() >= 3) {
      if (name.find(".encoder.") != std::string::npos)
        fail("the input '{}' comes from an encoder; compile the model with kiln.transformers instead", name);
      pasts_and_presents.emplace_back(input->index(),
                                      output_named(entry, "present" + name.substr(past_prefix.size())));
      const Shape shape = with_size(with_size(input->shape(), 0, 1), -2, length);
      arguments.push_back(
          narrow(inputs.emplace_back(capture.input(name, input->dtype(), shape)), -2, 0, length - count));
      continue;
    }
    const std::map<std::string, Tensor> known{{"input_ids", inputs[0]},
                                              {"attention_mask", inputs[1]},
                                              {"position_ids", arange(length - count, length)}};
    if (!known.contains(name))
      fail("generation cannot fill the input '{}'; it knows input_ids, attention_mask, position_ids and {}.*",
           name, past_prefix);
    arguments.push_back(cast(unsqueeze(known.at(name), {0}), input->dtype()));
  }
  if (pasts_and_presents.empty()) fail("generation needs a decoder with inputs named {}.*", past_prefix);

  const Tensors results = apply_entry(entry, arguments);
  const Tensor logits = select(results[output_named(entry, "logits")], 0, 0);
  std::vector<Output> outputs{{"logits", cast(select(logits, 0, logits.size(0) - 1), DType::f32)}};
  for (const auto& [past, present] : pasts_and_presents)
    outputs.push_back({entry.input_names[past], narrow(results[present], -2, length - count, count)});
  capture.end_entry({"step", inputs, outputs});
  Module decoder = capture.finish();
  decoder.metadata = model.metadata;

  // Where the present is the past and the new rows, it is the cache itself, and needs no copy.
  Graph& graph = decoder.entries.front().graph;
  for (size_t i = 0; i < pasts_and_presents.size(); ++i) {
    Value *rows = graph.outputs()[1 + i], *cache = graph.inputs()[2 + i];
    Value* present = rows->made_by<Slice>() ? rows->operand(0) : rows;
    const auto [input, output] = pasts_and_presents[i];
    if (!appends(entry.graph.outputs()[output], entry.graph.inputs()[input]) ||
        present->type() != cache->type())
      continue;
    graph.replace(rows, present->operand(1));
    if (!present->producer()->is_erased()) graph.replace(present, cache);
  }
  return decoder;
}

}  // namespace kiln::generation
