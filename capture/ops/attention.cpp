#include "kiln/capture/ops/attention.h"

#include <cmath>

#include "kiln/capture/ops/activations.h"
#include "kiln/capture/ops/attention_weights.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/linalg.h"
#include "kiln/capture/ops/math.h"
#include "kiln/capture/ops/random.h"
#include "kiln/capture/ops/reductions.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/ir/primitives/products.h"

namespace kiln::ops {
namespace {

/// Scores are never narrower than f32, so a mask keeps its digits and its range beside queries of a half
/// type.
Tensor as_bias(const Tensor& mask, DType dtype) {
  if (mask.dtype() == DType::boolean) return where(mask, zeros({}, dtype), -INFINITY);
  return cast(mask, is_half(dtype) && mask.dtype() != dtype ? DType::f32 : dtype);
}

bool shares_heads(const Tensor& query, const Tensor& key) {
  return query.rank() > 2 && key.rank() > 2 && provably_at_most(2, key.size(-3)) &&
         provably_at_most(key.size(-3) + 1, query.size(-3));
}

Tensor attend_in_groups(const Tensor& query, const Tensor& key, const Tensor& value,
                        AttentionOptions options) {
  const auto grouped = [&](const Tensor& x) { return unflatten(x, -3, {key.size(-3), -1}); };
  if (OptionalTensor& mask = options.mask; mask && mask->rank() > 2)
    mask = mask->size(-3) == 1 ? unsqueeze(*mask, {-3}) : grouped(*mask);
  if (OptionalTensor& sinks = options.sinks) sinks = unflatten(*sinks, -1, {key.size(-3), -1});
  const Tensor result =
      scaled_dot_product_attention(grouped(query), unsqueeze(key, {-3}), unsqueeze(value, {-3}), options);
  return flatten(result, -4, -3);
}

}  // namespace

Tensor attention_scores(const Attention& op, const Tensors& operands) {
  const Tensor scaled = matmul(widened(operands[0]), transpose(widened(operands[1]))) * op.scale;
  return op.softcap > 0 ? tanh(scaled / op.softcap) * op.softcap : scaled;
}

Tensor attention_weights(const Attention& op, const Tensors& operands) {
  if (op.is_ragged) refuse("attention with a length for each sequence cannot be differentiated");
  Tensor scores = attention_scores(op, operands);
  for (const Tensor& bias : op.biases_among(operands)) scores = scores + bias;
  const Tensor distances = arange(scores.size(-1)) - unsqueeze(arange(scores.size(-2)), {1});
  if (op.causal) scores = where(distances <= op.diagonal, scores, -INFINITY);
  if (op.window > 0) scores = where(distances > op.diagonal - op.window, scores, -INFINITY);
  if (op.has_sinks) scores = concat({scores, cast(op.sinks_among(operands), scores.dtype())}, -1);
  if (op.undefined_rows == UndefinedRows::nan) return softmax(scores);
  // The softmax of a row that sees no key would give NaN, and so would its gradient.
  const Tensor largest = amax(scores, -1, true);
  const Tensor is_undefined =
      op.undefined_rows == UndefinedRows::zero ? logical_not(abs(largest) < INFINITY) : largest == -INFINITY;
  return where(is_undefined, 0, softmax(where(is_undefined, 0, scores)));
}

Tensor scaled_dot_product_attention(const Operand& query, const Operand& key, const Operand& value,
                                    const AttentionOptions& options) {
  if (shares_heads(query, key)) return attend_in_groups(query, key, value, options);
  Tensors operands{query, key, value};
  Shape batch;
  for (const Tensor& operand : operands) {
    require_rank(operand, 2, unbounded, "queries, keys and values");
    batch = broadcast_shapes(batch, part(operand.shape(), 0, -2));
  }
  for (Tensor& operand : operands) operand = broadcast_to(operand, joined(batch, part(operand.shape(), -2)));
  if (options.mask)
    operands.push_back(
        broadcast_to(as_bias(*options.mask, query.dtype()), joined(batch, {query.size(-2), key.size(-2)})));

  const Dim width = query.size(-1);
  if (!options.scale && !width.is_constant())
    refuse("queries of the free width {} need a given scale", width);
  const double scale = options.scale ? *options.scale : 1 / std::sqrt(width.constant());
  if (options.dropout_rate != 0 && !options.dropout_key) refuse("dropout needs a key");
  if (options.softcap && !(*options.softcap > 0))
    refuse("a softcap must be positive, got {}", *options.softcap);
  if (options.window && !(*options.window > 0 && options.is_causal))
    refuse("a window must be positive, and needs causal attention");
  if (options.sinks)
    operands.push_back(broadcast_to(unsqueeze(as_bias(*options.sinks, query.dtype()), {-2, -1}),
                                    joined(batch, {query.size(-2), 1})));
  const Attention op{.scale = scale,
                     .causal = options.is_causal,
                     .diagonal = options.diagonal,
                     .undefined_rows = UndefinedRows::zero_if_masked,
                     .window = options.window.value_or(0),
                     .softcap = options.softcap.value_or(0),
                     .has_sinks = options.sinks.has_value()};
  if (!options.dropout_key) return emit(op, operands);
  // The primitive has no place for dropout.
  const Tensor weights = narrow(attention_weights(op, operands), -1, 0, key.size(-2));
  return narrowed(matmul(dropout(weights, *options.dropout_key, options.dropout_rate), widened(operands[2])),
                  operands[0]);
}

Tensor rotary_embedding(const Operand& x, const Operand& cosines, const Operand& sines, bool interleaved) {
  const Dim pairs = cosines.size(-1), rest = x.size(-1) - 2 * pairs;
  const int64_t within = interleaved ? -1 : -2;
  const Tensor paired =
      unflatten(narrow(widened(x), -1, 0, 2 * pairs), -1, interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  const Tensor a = select(paired, within, 0), b = select(paired, within, 1);
  const Tensor turned =
      narrowed(flatten(stack({a * cosines - b * sines, a * sines + b * cosines}, within), -2), x);
  return rest == 0 ? turned : concat({turned, narrow(x, -1, 2 * pairs, rest)}, -1);
}

}  // namespace kiln::ops
