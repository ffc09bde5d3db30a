// The Llama architecture, written with the capture API as a user would.

#include <cmath>
#include <set>

#include "kiln/capture/capture.h"
#include "kiln/capture/gguf/import.h"
#include "kiln/capture/gguf/llama_settings.h"
#include "kiln/capture/ops.h"
#include "kiln/ir/data/blocks.h"

namespace kiln {
namespace gguf {
namespace {

using namespace ops;

/// A model may be trained for a context whose cache would take many gigabytes.
constexpr int64_t longest_default_context = 4096;
constexpr DType cache_type = DType::f16;

/// The file's tensors. Each must have the shape that the metadata implies, and none may go unused.
class Weights {
 public:
  explicit Weights(const File& file) {
    for (const auto& [name, array] : file.tensors) literals_.emplace(name, array);
  }

  bool has(const std::string& name) const { return literals_.contains(name); }

  /// The shape in numbers, not blocks.
  Shape shape_of(const std::string& name) const {
    if (!has(name)) fail("the file lacks the tensor '{}'", name);
    const TensorType& type = literals_.at(name).type();
    return (is_block(type.dtype) ? numbers_in(type) : type).shape;
  }

  const Literal& get(const std::string& name, const Shape& shape) {
    if (shape_of(name) != shape)
      fail("tensor '{}': expected the shape {}, got {}", name, to_string(shape), to_string(shape_of(name)));
    const Literal& literal = literals_.at(name);
    if (is_integer(literal.type().dtype))
      fail("tensor '{}': expected floats or blocks, got {}", name, literal.type().dtype);
    used_.insert(name);
    return literal;
  }

  void expect_all_used() const {
    for (const auto& named : literals_)
      if (!used_.contains(named.first))
        fail("the tensor '{}' is no part of the llama architecture that Kiln knows", named.first);
  }

 private:
  std::map<std::string, Literal> literals_;
  std::set<std::string> used_;
};

Tensor as_numbers(const Tensor& x) {
  return is_block(x.dtype()) ? dequantize_blocks(x) : cast(x, DType::f32);
}

Tensor last_row(const Tensor& x) { return narrow(x, 0, x.size(0) - 1, 1); }

class Llama {
 public:
  Llama(Capture& capture, const File& file, const LlamaSettings& settings, int64_t context)
      : settings_(settings), weights_(file), context_(context) {
    // Damaged metadata could ask for any amount of memory, so the tensors vouch for it first.
    for (int64_t layer = 0; layer < settings.layers; ++layer)
      weights_.get(fmt::format("blk.{}.attn_q.weight", layer),
                   {settings.heads * settings.head_width, settings.width});
    turns_ = rotary_table();
    const Ints shape{settings.key_heads, context, settings.head_width};
    const Literal zeros({cache_type, to_shape(shape)}, [=] { return Array(cache_type, shape); }, 1);
    for (int64_t layer = 0; layer < settings.layers; ++layer)
      caches_.push_back({capture.variable(fmt::format("keys.{}", layer), zeros),
                         capture.variable(fmt::format("values.{}", layer), zeros)});
  }

  /// Adds the tokens to the cache from `position` on, and gives the logits that follow the last.
  Tensor next_logits(const Tensor& tokens, const Tensor& position) {
    const Dim vocabulary = weights_.shape_of("token_embd.weight").front();
    const auto [start, turns] = locate(position, tokens.size(0));
    Tensor x = embed(tokens, vocabulary);
    for (int64_t layer = 0; layer < settings_.layers; ++layer) {
      const std::string prefix = fmt::format("blk.{}.", layer);
      const Tensor normalized = normalize(x, prefix + "attn_norm");
      remember(normalized, turns, start, prefix, caches_[layer]);
      // Only the cache needs the other tokens in the last layer.
      const auto needed = [&](const Tensor& rows) {
        return layer + 1 == settings_.layers ? last_row(rows) : rows;
      };
      x = needed(x) +
          attend(needed(normalized), needed(turns), start + tokens.size(0), prefix, caches_[layer]);
      x = x + feed_forward(normalize(x, prefix + "ffn_norm"), prefix);
    }
    const std::string output = weights_.has("output.weight") ? "output" : "token_embd";
    const Tensor logits = project(normalize(x, "output_norm"), output, vocabulary, std::nullopt, "output");
    weights_.expect_all_used();
    return flatten(logits);
  }

 private:
  struct Cache {
    State keys, values;
  };

  /// [positions, 2, pairs]: the cosines and sines of each position's angles.
  Literal rotary_table() {
    const int64_t pairs = settings_.rotary_width / 2, context = context_;
    std::vector<double> frequencies(pairs, 1);
    if (weights_.has("rope_freqs.weight")) {
      const Array factors = weights_.get("rope_freqs.weight", {pairs}).array();
      frequencies = (is_block(factors.dtype()) ? dequantize(factors) : factors).values<double>();
    }
    for (int64_t i = 0; i < pairs; ++i)
      frequencies[i] = std::pow(settings_.rotary_base, -static_cast<double>(i) / pairs) /
                       (frequencies[i] * settings_.rotary_scale);
    const auto recipe = [=] {
      std::vector<double> table;
      for (int64_t position = 0; position < context; ++position) {
        for (const double frequency : frequencies) table.push_back(std::cos(position * frequency));
        for (const double frequency : frequencies) table.push_back(std::sin(position * frequency));
      }
      return Array::of(DType::f32, {context, 2, pairs}, table);
    };
    return {{DType::f32, {context, 2, pairs}}, recipe, 1};
  }

  /// Where the tokens start in the cache, and their rows of the rotary table.
  std::pair<Dim, Tensor> locate(const Tensor& position, Dim count) const {
    const SourceScope scope(fmt::format("the position in a cache of {} tokens", context_));
    return {to_size(position, context_ - count), embedding(arange(count) + position, constant(turns_))};
  }

  Tensor embed(const Tensor& tokens, Dim vocabulary) {
    const SourceScope scope("token_embd");
    const Tensor table = constant(weights_.get("token_embd.weight", {vocabulary, settings_.width}));
    return cast(embedding(tokens, is_block(table.dtype()) ? dequantize_blocks(table) : table), DType::f32);
  }

  Tensor normalize(const Tensor& x, const std::string& name) {
    const SourceScope scope(name);
    return rms_norm(x, as_numbers(constant(weights_.get(name + ".weight", {settings_.width}))),
                    settings_.epsilon);
  }

  /// A linear layer, whose outputs come in `order` if that is given.
  Tensor project(const Tensor& x, const std::string& name, Dim outputs, const OptionalTensor& order = {},
                 const std::string& source = {}) {
    const SourceScope scope(source.empty() ? name : source);
    const auto ordered = [&](const Tensor& rows) { return order ? take(rows, *order) : rows; };
    const Tensor weight = ordered(constant(weights_.get(name + ".weight", {outputs, x.size(-1)})));
    const Tensor y =
        is_block(weight.dtype()) ? quantized_linear(x, weight) : linear(x, cast(weight, DType::f32));
    return weights_.has(name + ".bias")
               ? y + ordered(as_numbers(constant(weights_.get(name + ".bias", {outputs}))))
               : y;
  }

  /// [heads, tokens, width] of queries or keys. The file's pairs are neighbours. Taking the weights' rows in
  /// another order makes them the two halves of a head, which suits vectors and changes no score.
  Tensor rotated_heads(const Tensor& x, const Tensor& turns, const std::string& name, int64_t heads) {
    const SourceScope scope(name);
    const int64_t width = settings_.head_width, pairs = settings_.rotary_width / 2;
    Ints order;
    for (int64_t head = 0; head < heads; ++head)
      for (int64_t i = 0; i < width; ++i)
        order.push_back(head * width + (i < 2 * pairs ? i % pairs * 2 + i / pairs : i));
    const Tensor y = project(x, name, heads * width, constant(Array::of(DType::i64, {heads * width}, order)));
    const Tensor turned =
        rotary_embedding(unflatten(y, 1, {heads, width}), narrow(turns, 1, 0, 1), narrow(turns, 1, 1, 1));
    return transpose(cast(turned, cache_type), 0, 1);
  }

  void remember(const Tensor& x, const Tensor& turns, Dim start, const std::string& prefix,
                const Cache& cache) {
    const SourceScope scope(prefix + "cache");
    const int64_t heads = settings_.key_heads, width = settings_.head_width;
    const Tensor keys = rotated_heads(x, turns, prefix + "attn_k", heads);
    const Tensor values =
        cast(unflatten(project(x, prefix + "attn_v", heads * width), 1, {heads, width}), cache_type);
    cache.keys.write(slice_scatter(cache.keys.read(), keys, 1, start));
    cache.values.write(slice_scatter(cache.values.read(), transpose(values, 0, 1), 1, start));
  }

  /// For the last rows of the `length` tokens in the cache.
  Tensor attend(const Tensor& x, const Tensor& turns, Dim length, const std::string& prefix,
                const Cache& cache) {
    const SourceScope scope(prefix + "attention");
    const Dim count = x.size(0);
    const Tensor queries = rotated_heads(x, turns, prefix + "attn_q", settings_.heads);
    const Tensor keys = narrow(cache.keys.read(), 1, 0, length),
                 values = narrow(cache.values.read(), 1, 0, length);
    // One token sees every key, so the heads of a group are just more queries, and read their keys once.
    const Tensor mixed =
        count == 1 ? scaled_dot_product_attention(
                         reshape(queries, {settings_.key_heads, -1, settings_.head_width}), keys, values)
                   : transpose(scaled_dot_product_attention(queries, keys, values,
                                                            {.is_causal = true, .diagonal = length - count}),
                               0, 1);
    return project(cast(reshape(mixed, {count, settings_.heads * settings_.head_width}), DType::f32),
                   prefix + "attn_output", settings_.width);
  }

  Tensor feed_forward(const Tensor& x, const std::string& prefix) {
    const SourceScope scope(prefix + "ffn");
    const Tensor gate = silu(project(x, prefix + "ffn_gate", settings_.hidden_width));
    return project(gate * project(x, prefix + "ffn_up", settings_.hidden_width), prefix + "ffn_down",
                   settings_.width);
  }

  const LlamaSettings& settings_;
  Weights weights_;
  int64_t context_;
  Literal turns_;
  std::vector<Cache> caches_;
};

int64_t context_for(const LlamaSettings& settings, const ImportOptions& options) {
  const auto given = options.dims.find("context");
  if (given == options.dims.end()) return std::min(settings.trained_context, longest_default_context);
  const Bounds length = given->second;
  if (length.min != length.max || length.min < 1 || length.min > settings.trained_context)
    fail("dimension 'context' must be one number from 1 to {}, which the model is trained for",
         settings.trained_context);
  return length.min;
}

Dim token_count(int64_t context, const ImportOptions& options) {
  const Bounds wanted = options.dims.contains("tokens") ? options.dims.at("tokens") : Bounds{};
  const Bounds bounds{std::max<int64_t>(wanted.min, 1), std::min(wanted.max, context)};
  if (bounds.min > bounds.max) fail("dimension 'tokens' must be from 1 to {}", context);
  return Dim::symbol("tokens", bounds);
}

Module capture_llama(const File& file, const ImportOptions& options) {
  for (const auto& named : options.dims)
    if (named.first != "context" && named.first != "tokens")
      fail("the model has no free dimension '{}'; it has context, tokens", named.first);
  if (!options.constants.empty()) fail("the inputs of a language model cannot be frozen");
  const LlamaSettings settings(file);
  const int64_t context = context_for(settings, options);
  Capture capture;
  Llama model(capture, file, settings, context);
  const auto add_entry = [&](const std::string& name, const std::string& input, const Shape& shape) {
    const SourceScope scope(name);
    const Tensor tokens = capture.input(input, DType::i64, shape),
                 position = capture.input("position", DType::i64, {});
    const Tensor logits = model.next_logits(reshape(tokens, {product(shape)}), position);
    capture.end_entry({name, Tensors{tokens, position}, std::vector<Output>{{"logits", logits}}});
  };
  add_entry("prefill", "tokens", {token_count(context, options)});
  add_entry("decode", "token", {});
  return capture.finish();
}

}  // namespace
}  // namespace gguf

Module import_gguf(const std::string& path, const ImportOptions& options) {
  try {
    return gguf::capture_llama(gguf::read_file(path), options);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

}  // namespace kiln
