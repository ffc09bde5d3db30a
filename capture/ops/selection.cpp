#include "kiln/capture/ops/selection.h"

#include <cmath>

#include "kiln/capture/ops/control.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/cumulative.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/indexing.h"
#include "kiln/capture/ops/reductions.h"
#include "kiln/capture/ops/scattering.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/sizes.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/capture/ops/sorting.h"
#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/suppress.h"

namespace kiln::ops {
namespace {

/// The positions at which a vector of bools is true.
Tensor true_positions(const Tensor& mask) {
  const Dim length = mask.size(0);
  // Narrower counts are faster to add up, and the false ones all land on the spare element at the start.
  const bool is_short = provably_at_most(length, INT32_MAX);
  const Tensor counts =
      is_short ? emit(Accumulate{Reduction::sum, {0}}, {cast(mask, DType::i32)}) : cumsum(mask, 0);
  const Tensor packed = put(empty({length + 1}, DType::i64), where(mask, counts, 0), arange(length), 0,
                            {.negative = NegativeIndex::out_of_range});
  return take_prefix(narrow(packed, 0, 1, length), sum(mask));
}

/// The order that sorts a matrix's rows: stable sorts by each column, the last one first.
Tensor lexical_order(const Tensor& rows) {
  const Dim width = rows.size(1);
  if (width == 1) return argsort(flatten(rows));
  const auto refine = [&](Dim step, const Tensors& order) -> Tensors {
    return {take(order[0], argsort(take(select(rows, 1, width - 1 - step), order[0])))};
  };
  return repeat(width, refine, {arange(rows.size(0))})[0];
}

}  // namespace

Tensor nonzero(const Operand& x) {
  Tensor flat = true_positions(reshape(cast(x, DType::boolean), {x.type().elements()}));
  if (x.rank() == 0) return zeros({flat.size(0), 0}, DType::i64);
  Tensors indices;
  for (int64_t axis = x.rank() - 1; axis > 0; --axis) {
    const Tensor outer_axes = trunc_divide(flat, max(x.size(axis), 1));
    indices.insert(indices.begin(), flat - outer_axes * x.size(axis));
    flat = outer_axes;
  }
  return stack(joined({flat}, indices), 1);
}

Tensor compress(const Operand& x, const Operand& condition, int64_t axis) {
  require_rank(condition, 1, 1, "a condition");
  return take(x, true_positions(cast(condition, DType::boolean)), axis);
}

Tensor masked_select(const Operand& x, const Operand& mask) {
  const Tensors both = broadcast_tensors({x, mask});
  const Shape flat{both[0].type().elements()};
  return compress(reshape(both[0], flat), reshape(both[1], flat));
}

Unique unique(const Operand& x, int64_t axis, bool sorted) {
  const Dim length = x.size(axis);
  const Tensor slices = moveaxis(x, axis, 0),
               rows = reshape(slices, {length, product(part(slices.shape(), 1))});
  const Tensor order = lexical_order(rows), position = arange(length);
  const Tensor row = take(rows, order), previous = take(row, maximum(position - 1, 0));
  const Tensor is_new = any((row != previous) & ~(isnan(row) & isnan(previous)), 1) | (position == 0);

  Tensor first = compress(order, is_new), inverse = put(zeros_like(order), order, cumsum(is_new, 0) - 1);
  if (!sorted) {
    const Tensor by_occurrence = argsort(first);
    inverse = take(put(zeros_like(first), by_occurrence, arange(first.size(0))), inverse);
    first = take(first, by_occurrence);
  }
  return {take(x, first, axis), first, inverse, bincount(inverse, first.size(0))};
}

Tensor non_max_suppression(const Operand& boxes, const Operand& scores, const Operand& limit,
                           const Operand& overlap, const OptionalTensor& score_above) {
  require_rank(boxes, 3, 3, "boxes");
  require_rank(scores, 3, 3, "scores");
  require_equal(boxes.size(2), 4, "a box must have 4 coordinates");
  require_equal(boxes.size(0), scores.size(0), "the batches must match");
  require_equal(boxes.size(1), scores.size(2), "each box needs a score");
  const Tensor is_candidate =
      score_above ? scores > reshape(*score_above, {}) : ones(scores.shape(), DType::boolean);
  const Tensor counts = sum(is_candidate, 2);
  // A threshold leaves few of a detector's boxes, and only those are ranked and compared.
  const Dim count = to_size(maximum(amax(counts), 0), scores.size(2)), rows = scores.size(0) * scores.size(1);
  const Tensor order = topk(where(is_candidate, scores, -INFINITY), count, 2).indices;
  const DType floats = boxes.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const Tensor ranked = reshape(gather_nd(cast(boxes, floats), unsqueeze(order, {-1}), 1), {rows, count, 4});
  const Tensor corner = narrow(ranked, -1, 0, 2), opposite = narrow(ranked, -1, 2, 2);
  const Tensor is_taken =
      emit(Suppress{},
           {concat({minimum(corner, opposite), maximum(corner, opposite)}, -1), reshape(counts, {rows}),
            reshape(limit.as(DType::i64), {}), reshape(overlap.as(floats), {})});
  const Tensor taken = nonzero(reshape(is_taken, order.shape()));
  return concat({narrow(taken, 1, 0, 2), unsqueeze(gather_nd(order, taken), {1})}, 1);
}

}  // namespace kiln::ops
