#include "kiln/capture/ops/attention.h"

#include <cmath>

#include "kiln/capture/ops/activations.h"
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
  const Tensor result =
      scaled_dot_product_attention(grouped(query), unsqueeze(key, {-3}), unsqueeze(value, {-3}), options);
  return flatten(result, -4, -3);
}

/// For a cap or dropout, which the primitive has no place for.
Tensor attend_step_by_step(const Tensors& operands, double scale, const AttentionOptions& options) {
  const double cap = options.softcap.value_or(1);
  if (!(cap > 0)) refuse("a softcap must be positive, got {}", cap);
  Tensor scores = matmul(widened(operands[0]), transpose(widened(operands[1]))) * (scale / cap);
  if (options.softcap) scores = tanh(scores) * cap;
  if (options.mask) scores = scores + operands[3];
  if (options.is_causal)
    scores = where(tril(ones(part(scores.shape(), -2), DType::boolean), options.diagonal), scores, -INFINITY);
  // The softmax of a row that sees no key would give NaN, and so would its gradient.
  const Tensor is_blind = amax(scores, -1, true) == -INFINITY;
  Tensor weights = where(is_blind, 0, softmax(where(is_blind, 0, scores)));
  if (options.dropout_key) weights = dropout(weights, *options.dropout_key, options.dropout_rate);
  return narrowed(matmul(weights, widened(operands[2])), operands[0]);
}

}  // namespace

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
  if (options.softcap || options.dropout_key) return attend_step_by_step(operands, scale, options);
  return emit(Attention{scale, options.is_causal, options.diagonal, UndefinedRows::zero_if_masked}, operands);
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
