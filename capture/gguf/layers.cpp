// The layers that all the architectures share, written with the capture API as a user would.

#include "kiln/capture/gguf/layers.h"

#include <cmath>

#include "kiln/capture/capture.h"
#include "kiln/capture/gguf/weights.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/data/blocks.h"
#include "kiln/ir/primitives/packing.h"

namespace kiln::gguf {
namespace {

using namespace ops;

Tensor last_row(const Tensor& x) { return narrow(x, 0, x.size(0) - 1, 1); }

Tensor gated(Gate kind, const Tensor& gate, const Tensor& up) {
  constexpr double limit = 7, slope = 1.702;
  switch (kind) {
    case Gate::silu: return silu(gate) * up;
    case Gate::gelu: return gelu_tanh(gate) * up;
    case Gate::clamped_silu: return silu(minimum(gate, limit), slope) * (clip(up, -limit, limit) + 1);
  }
  __builtin_unreachable();
}

/// The outputs that a linear layer takes from a tensor of `all` rows.
struct Outputs {
  Outputs(int64_t count) : Outputs(0, count, count) {}
  Outputs(int64_t first, int64_t count, int64_t all) : first(first), count(count), all(all) {}

  Tensor of(const Tensor& rows) const {
    const Tensor own = narrow(rows, 0, first, count);
    return order ? take(own, *order) : own;
  }

  int64_t first, count, all;
  OptionalTensor order;
};

class Model {
 public:
  Model(const File& file, const Settings& settings, int64_t context)
      : settings_(settings),
        architecture_(settings.architecture),
        weights_(file),
        context_(context),
        count_(Dim::symbol("tokens", {1, context})),
        length_(Dim::symbol("length", {1, context})) {}

  Module capture() {
    const SourceScope scope("step");
    inputs_ = {capture_.input("tokens", DType::i64, {count_}), capture_.input("mask", DType::i64, {length_})};
    const Dim vocabulary = weights_.shape_of("token_embd.weight").front();
    Tensor x = embed(inputs_[0], vocabulary);
    for (size_t layer = 0; layer < settings_.layers.size(); ++layer) {
      prefix_ = fmt::format("blk.{}.", layer);
      // Only the cache needs the other tokens in the last layer.
      const bool is_last = layer + 1 == settings_.layers.size();
      x = (is_last ? last_row(x) : x) +
          ending(attend(normalize(x, prefix_ + "attn_norm"), layer, is_last), "post_attention_norm");
      const Tensor normalized = normalize(x, prefix_ + std::string(architecture_.feed_forward_norm));
      const int64_t hidden = settings_.layers[layer].hidden_width;
      x = x +
          ending(settings_.experts > 0 ? mix_experts(normalized, hidden) : feed_forward(normalized, hidden),
                 "post_ffw_norm");
    }
    const std::string output = weights_.has("output.weight") ? "output" : "token_embd";
    Tensor logits = flatten(project(normalize(x, "output_norm"), output, vocabulary.constant(), "output"));
    if (const double cap = settings_.logit_cap; cap > 0) logits = tanh(logits / cap) * cap;
    weights_.expect_all_used(architecture_.name);
    capture_.end_entry({"step", inputs_, joined({{"logits", logits}}, new_rows_)});
    return capture_.finish();
  }

 private:
  Tensor embed(const Tensor& tokens, Dim vocabulary) {
    const SourceScope scope("token_embd");
    const Tensor table = constant(weights_.get("token_embd.weight", {vocabulary, settings_.width}));
    const Tensor x =
        cast(embedding(tokens, is_block(table.dtype()) ? dequantize_blocks(table) : table), DType::f32);
    return architecture_.scales_embedding ? x * std::sqrt(settings_.width) : x;
  }

  Tensor normalize(const Tensor& x, const std::string& name) {
    const SourceScope scope(name);
    return rms_norm(x, weights_.numbers(name + ".weight", {x.size(-1)}), settings_.epsilon);
  }

  Tensor ending(const Tensor& branch, const std::string& norm) {
    return architecture_.normalizes_branches ? normalize(branch, prefix_ + norm) : branch;
  }

  /// `role` is the layer's name, where the tensor serves several.
  Tensor project(const Tensor& x, const std::string& name, const Outputs& outputs,
                 const std::string& role = {}) {
    const SourceScope scope(role.empty() ? name : role);
    const Tensor weight = outputs.of(constant(weights_.get(name + ".weight", {outputs.all, x.size(-1)})));
    const Tensor y =
        is_block(weight.dtype()) ? quantized_linear(x, weight) : linear(x, cast(weight, DType::f32));
    return weights_.has(name + ".bias") ? y + outputs.of(weights_.numbers(name + ".bias", {outputs.all})) : y;
  }

  /// [positions, 2, pairs] for the new tokens.
  Tensor turns_for(const LayerSettings& layer) {
    const bool has_window = layer.window > 0;
    const Rotary& rotary = has_window ? settings_.rotary_in_windows : settings_.rotary;
    if (const auto known = turns_.find(has_window); known != turns_.end()) return known->second;
    std::map<std::string, std::vector<double>> divisors;
    for (const char* name : {"rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"})
      if (weights_.has(name)) {
        const Array array = weights_.get(name, {rotary.width / 2}).array();
        divisors[name] = (is_block(array.dtype()) ? dequantize(array) : array).values<double>();
      }
    const std::string chosen = divisors.contains("rope_freqs.weight") ? "rope_freqs.weight"
                               : context_ > rotary.original_context   ? "rope_factors_long.weight"
                                                                      : "rope_factors_short.weight";
    const Literal table =
        rotary.table(context_, divisors.try_emplace(chosen, rotary.width / 2, 1).first->second);
    return turns_.emplace(has_window, narrow(constant(table), 0, length_ - count_, count_)).first->second;
  }

  /// Taking the weights' rows in this order makes neighbours the two halves of a head, which suits vectors
  /// and changes no score.
  Tensor halves_first(int64_t heads) const {
    const int64_t width = settings_.head_width, pairs = settings_.rotary.width / 2;
    Ints order;
    for (int64_t head = 0; head < heads; ++head)
      for (int64_t i = 0; i < width; ++i)
        order.push_back(head * width + (i < 2 * pairs ? i % pairs * 2 + i / pairs : i));
    return constant(Array::of(DType::i64, {heads * width}, order));
  }

  /// [heads, tokens, width] of the queries, keys or values, which `letter` names.
  Tensor heads_of(const Tensor& x, char letter, const LayerSettings& layer) {
    const std::string role = fmt::format("{}attn_{}", prefix_, letter), fused = prefix_ + "attn_qkv";
    const SourceScope scope(role);
    const int64_t width = settings_.head_width, heads = letter == 'q' ? layer.heads : layer.key_heads;
    const int64_t before = letter == 'q' ? 0 : letter == 'k' ? layer.heads : layer.heads + layer.key_heads;
    const bool is_fused = weights_.has(fused + ".weight");
    Outputs outputs =
        is_fused ? Outputs(before * width, heads * width, (layer.heads + 2 * layer.key_heads) * width)
                 : heads * width;
    // The sizes are only trusted once a tensor has vouched for them.
    weights_.get((is_fused ? fused : role) + ".weight", {outputs.all, settings_.width});
    if (letter != 'v' && architecture_.turns_neighbours) outputs.order = halves_first(heads);
    Tensor y = unflatten(project(x, is_fused ? fused : role, outputs, role), 1, {heads, width});
    if (letter == 'v') return transpose(y, 0, 1);
    if (architecture_.normalizes_heads) y = normalize(y, role + "_norm");
    const Tensor turns = narrow(turns_for(layer), 0, count_ - x.size(0), x.size(0));
    return transpose(rotary_embedding(y, narrow(turns, 1, 0, 1), narrow(turns, 1, 1, 1)), 0, 1);
  }

  /// All the rows of a cache, once it has these.
  Tensor remembered(const std::string& name, const Tensor& rows) {
    new_rows_.push_back({name, rows});
    return inputs_.emplace_back(capture_.input(name, DType::f32, with_size(rows.shape(), 1, length_)));
  }

  Tensor attend(const Tensor& x, size_t number, bool is_last) {
    const SourceScope scope(prefix_ + "attention");
    const LayerSettings& layer = settings_.layers[number];
    const Tensor keys = remembered(fmt::format("keys.{}", number), heads_of(x, 'k', layer)),
                 values = remembered(fmt::format("values.{}", number), heads_of(x, 'v', layer)),
                 queries = heads_of(is_last ? last_row(x) : x, 'q', layer);
    AttentionOptions options{
        .is_causal = true, .diagonal = length_ - queries.size(1), .scale = settings_.score_scale};
    if (settings_.attention_cap > 0) options.softcap = settings_.attention_cap;
    if (layer.window > 0 && layer.window < context_) options.window = layer.window;
    if (architecture_.has_sinks)
      options.sinks = weights_.numbers(prefix_ + "attn_sinks.weight", {layer.heads});
    const Tensor mixed = transpose(scaled_dot_product_attention(queries, keys, values, options), 0, 1);
    return project(flatten(mixed, 1), prefix_ + "attn_output", settings_.width);
  }

  Tensor feed_forward(const Tensor& x, int64_t hidden) {
    const SourceScope scope(prefix_ + "ffn");
    const std::string gate = prefix_ + "ffn_gate", up = prefix_ + "ffn_up";
    const bool is_fused = architecture_.has_gate_in_up;
    const Tensor gates = is_fused ? project(x, up, {0, hidden, 2 * hidden}, gate) : project(x, gate, hidden);
    const Tensor inner = gated(architecture_.gate, gates,
                               project(x, up, is_fused ? Outputs(hidden, hidden, 2 * hidden) : hidden));
    return project(inner, prefix_ + "ffn_down", settings_.width);
  }

  /// For [tokens, chosen, inputs] rows, each with the number of its expert.
  Tensor project_by_experts(Tensor rows, const Tensor& chosen, const std::string& name, int64_t outputs) {
    const SourceScope scope(name);
    const Shape shape{settings_.experts, outputs, rows.size(-1)};
    const DType stored = weights_.get(name + ".weight", shape).type().dtype;
    if (is_block(stored) && outputs % panel_width == 0) rows = rounded_for(rows, stored);
    const Tensor matrices = embedding(chosen, weights_.numbers(name + ".weight", shape));
    const Tensor y = squeeze(matmul(unsqueeze(rows, {2}), transpose(matrices)), {2});
    return weights_.has(name + ".bias")
               ? y + embedding(chosen, weights_.numbers(name + ".bias", {settings_.experts, outputs}))
               : y;
  }

  Tensor mix_experts(const Tensor& x, int64_t hidden) {
    const SourceScope scope(prefix_ + "ffn");
    const auto [scores, chosen] =
        topk(project(x, prefix_ + "ffn_gate_inp", settings_.experts), settings_.chosen_experts);
    const Tensor rows =
        broadcast_to(unsqueeze(x, {1}), {x.size(0), settings_.chosen_experts, settings_.width});
    const Tensor gates = project_by_experts(rows, chosen, prefix_ + "ffn_gate_exps", hidden);
    const Tensor inner =
        gated(architecture_.gate, gates, project_by_experts(rows, chosen, prefix_ + "ffn_up_exps", hidden));
    return sum(project_by_experts(inner, chosen, prefix_ + "ffn_down_exps", settings_.width) *
                   unsqueeze(softmax(scores), {2}),
               {1});
  }

  const Settings& settings_;
  const Architecture& architecture_;
  Weights weights_;
  int64_t context_;
  Dim count_, length_;
  Capture capture_;
  Tensors inputs_;
  std::vector<Output> new_rows_;
  std::map<bool, Tensor> turns_;  // by whether a layer has a window
  std::string prefix_;            // of the layer at hand
};

}  // namespace

Module capture_decoder(const File& file, const Settings& settings, int64_t context) {
  return Model(file, settings, context).capture();
}

}  // namespace kiln::gguf
