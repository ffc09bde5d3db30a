#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. It is added to the scores; if it is bool, true takes part.
  OptionalTensor mask;
  /// Query `i` sees only the keys up to `i + diagonal`.
  bool is_causal = false;
  Dim diagonal;
  /// By default `1 / sqrt(width of a query)`.
  std::optional<double> scale;
  /// Turns each scaled score into `softcap * tanh(score / softcap)`, before any mask.
  std::optional<double> softcap;
  /// With a key, this share of the attention weights is dropped.
  double dropout_rate = 0;
  OptionalTensor dropout_key;
  /// A causal query sees only the last so many of its keys.
  std::optional<int64_t> window;
  /// A score for each head, which takes part in every softmax of that head and has no value.
  OptionalTensor sinks;
};

/// `softmax(scale * query * key' + mask) * value`, for operands of [..., heads, length, width].
/// Groups of query heads share a key head where there are fewer of those. A query that sees no key
/// gives zeros.
Tensor scaled_dot_product_attention(const Operand& query, const Operand& key, const Operand& value,
                                    const AttentionOptions& options = {});

/// Turns pairs of the last axis's first elements by the angles whose cosines and sines are given.
/// A pair is two neighbours if `interleaved`, and otherwise one element of each half.
Tensor rotary_embedding(const Operand& x, const Operand& cosines, const Operand& sines,
                        bool interleaved = false);

}  // namespace kiln::ops
