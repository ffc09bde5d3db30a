#include "kiln/ir/primitives/products.h"

#include "kiln/capture/autodiff/rules.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/attention_weights.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln::autodiff {
namespace {

using namespace ops;

Tensor times(const Tensor& a, const Tensor& b) { return emit(Matmul{}, {a, b}); }

/// `a * b` as the gradient of `operand`. If that is a transposed matrix, such as a linear layer's weight,
/// the product comes out in the order in which the matrix is stored.
Tensor product_for(const Value* operand, const Tensor& a, const Tensor& b) {
  const auto* transposed = operand->made_by<Transpose>();
  const bool swaps = transposed && transposed->permutation.back() != operand->rank() - 1;
  return swaps ? transpose(times(transpose(b), transpose(a))) : times(a, b);
}

}  // namespace

template <>
void pull_back(const Matmul& /*op*/, Step& step) {
  const Tensor dy = step.gradient();
  if (step.wants(0)) step.give(0, product_for(step.node().operand(0), dy, transpose(step[1])));
  if (step.wants(1)) step.give(1, product_for(step.node().operand(1), transpose(step[0]), dy));
}

template <>
void pull_back(const Attention& op, Step& step) {
  const Dim keys = step[1].size(-2);
  const Tensor with_sinks = attention_weights(op, step.operands()), weights = narrow(with_sinks, -1, 0, keys);
  const Tensor dy = widened(step.gradient()), mean = sum(dy * step.result(), -1, true);
  const Tensor of_scores = weights * (times(dy, transpose(widened(step[2]))) - mean);
  const Tensor of_products =
      op.softcap > 0 ? of_scores * (1 - square(attention_scores(op, step.operands()) / op.softcap))
                     : of_scores;
  step.give(0, times(of_products, widened(step[1])) * op.scale);
  step.give(1, times(transpose(of_products), widened(step[0])) * op.scale);
  step.give(2, times(transpose(weights), dy));
  const size_t biases = op.biases_among(step.operands()).size();
  for (size_t bias = 0; bias < biases; ++bias) step.give(3 + bias, of_scores);
  if (op.has_sinks) step.give(3 + biases, -narrow(with_sinks, -1, keys, 1) * mean);
}

}  // namespace kiln::autodiff
