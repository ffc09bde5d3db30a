#include "kiln/tools/kiln/verify_inputs.h"

#include <algorithm>
#include <random>

#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/sizes.h"
#include "kiln/ir/shape/dim_walk.h"
#include "kiln/lowering/lower.h"
#include "kiln/support/dimension_names.h"
#include "kiln/tools/bench/generated_inputs.h"
#include "kiln/tools/report/fitting_sizes.h"

namespace kiln::tools {
namespace {

/// Seeded. Integers are 0 or 1, which suits most indices and masks.
kiln::Array random_array(const TensorType& type, const SymbolValues& symbols, double deviation,
                         std::mt19937& random) {
  const Ints shape = evaluate(type.shape, symbols);
  std::vector<double> values(product(shape));
  for (double& value : values)
    if (is_setting(shape) && (is_float(type.dtype) || values.size() == 1))
      value = is_float(type.dtype) ? std::uniform_real_distribution(0.5, 1.0)(random) : 1;
    else
      value = is_float(type.dtype) ? std::normal_distribution(0.0, deviation)(random) : random() % 2;
  return kiln::Array::of(type.dtype, shape, values);
}

/// The interpreter is slow.
bool is_too_slow(const Graph& graph, const SymbolValues& symbols) {
  constexpr double most_flops = 1e8;
  DimFold<int64_t> value_of = evaluation([&](Dim symbol) {
    return symbols.contains(*symbol.symbol_name()) ? symbols.at(*symbol.symbol_name()) : 1;
  });
  double flops = 0;
  for_each_node(graph, [&](const Node& node) {
    if (is_anchor(node.op())) flops += static_cast<double>(value_of(node.arithmetic().flops()));
  });
  return flops > most_flops;
}

/// As near to the wanted size as the checks and the inputs that are given allow.
SymbolValues sizes_to_verify(const Entry& entry, const std::vector<std::optional<kiln::Array>>& inputs,
                             int64_t wanted_size) {
  DimensionValues given;
  for (const Value* input : entry.graph.inputs())
    for (size_t axis = 0; inputs[input->index()] &&
                          axis < std::min(input->shape().size(), inputs[input->index()]->shape().size());
         ++axis)
      if (const auto name = input->shape()[axis].symbol_name())
        given.emplace(declared_name(*name), inputs[input->index()]->shape()[axis]);
  const Shape symbols = input_symbols(entry.graph);
  Ints wanted;
  for (const Dim symbol : symbols) {
    const auto known = given.find(brief(symbol));
    wanted.push_back(known != given.end()
                         ? known->second
                         : std::clamp(wanted_size, symbol.bounds().min, symbol.bounds().max));
  }
  const auto by_name = [&](std::span<const int64_t> sizes) {
    SymbolValues values;
    for (size_t i = 0; i < symbols.size(); ++i) values[*symbols[i].symbol_name()] = sizes[i];
    return values;
  };
  flatbuffers::FlatBufferBuilder signature;
  const fb::EntryT described = describe_signature(entry);
  signature.Finish(fb::Entry::Pack(signature, &described));
  return by_name(fitting_sizes(
      *flatbuffers::GetRoot<fb::Entry>(signature.GetBufferPointer()), wanted, given,
      [&](std::span<const int64_t> sizes) { return is_too_slow(entry.graph, by_name(sizes)); }));
}

}  // namespace

std::vector<kiln::Array> inputs_to_verify(const Entry& entry, const CallOptions& call, int64_t wanted_size) {
  for (const auto& [name, fingerprint] : entry.frozen_inputs) expect_no_other_value(call, name, fingerprint);
  for (const auto& given : call.input_files)
    if (std::ranges::count(entry.input_names, given.first) == 0 &&
        std::ranges::count(entry.frozen_inputs, given.first, &FrozenInput::name) == 0)
      fail("the model has no input '{}'", given.first);
  std::vector<std::optional<kiln::Array>> given;
  for (const Value* input : entry.graph.inputs()) {
    const auto path = input_path(call, entry.input_names[input->index()]);
    given.push_back(path ? std::optional(read_array(*path, input->dtype())) : std::nullopt);
  }
  const SymbolValues symbols = sizes_to_verify(entry, given, wanted_size);
  // Loud noise could ask for a very long result.
  double deviation = 1;
  for_each_node(entry.graph, [&](const Node& node) { deviation = node.as<DefineSize>() ? 0.1 : deviation; });
  std::mt19937 random(1);
  std::vector<kiln::Array> inputs;
  for (const Value* input : entry.graph.inputs()) {
    const std::string& name = entry.input_names[input->index()];
    if (given[input->index()]) {
      inputs.push_back(*given[input->index()]);
    } else if (input->dtype() == DType::i64 && is_place_in_cache(entry.name, name)) {
      const Ints shape = evaluate(input->shape(), symbols);
      inputs.push_back(kiln::Array::of(DType::i64, shape, first_places(name, product(shape))));
    } else {
      inputs.push_back(random_array(input->type(), symbols, deviation, random));
    }
  }
  return inputs;
}

}  // namespace kiln::tools
