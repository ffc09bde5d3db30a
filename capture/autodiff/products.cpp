#include "kiln/ir/primitives/products.h"

#include <cmath>

#include "kiln/capture/autodiff/rules.h"
#include "kiln/capture/ops.h"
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

/// The forward kernel never stores these.
Tensor attention_weights(const Attention& op, const Tensors& operands) {
  Tensor scores = times(widened(operands[0]), transpose(widened(operands[1]))) * op.scale;
  for (const Tensor& bias : part(operands, 3)) scores = scores + bias;
  if (op.causal)
    scores = where(arange(scores.size(-1)) <= unsqueeze(arange(scores.size(-2)), {1}) + op.diagonal, scores,
                   -INFINITY);
  const Tensor weights = softmax(scores);
  return op.undefined_rows == UndefinedRows::nan ? weights : where(isnan(weights), 0, weights);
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
  const Tensor weights = attention_weights(op, step.operands()), dy = widened(step.gradient());
  const Tensor of_scores =
      weights * (times(dy, transpose(widened(step[2]))) - sum(dy * step.result(), -1, true));
  step.give(0, times(of_scores, widened(step[1])) * op.scale);
  step.give(1, times(transpose(of_scores), widened(step[0])) * op.scale);
  step.give(2, times(transpose(weights), dy));
  for (size_t bias = 3; bias < step.operands().size(); ++bias) step.give(bias, of_scores);
}

}  // namespace kiln::autodiff
