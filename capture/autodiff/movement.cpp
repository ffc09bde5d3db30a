// Reading through an index map and adding through it are each other's transposes.
#include "kiln/ir/primitives/movement.h"

#include <algorithm>

#include "kiln/capture/autodiff/rules.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/replicas.h"
#include "kiln/ir/primitives/scatter.h"
#include "kiln/ir/primitives/streams.h"

namespace kiln::autodiff {
namespace {

using namespace ops;

/// Windows with more taps than this are added an element at a time, instead of by a kernel for each tap.
constexpr int64_t most_taps = 32;

Tensor zeros_of(const TensorType& type) { return zeros(type.shape, type.dtype); }

/// Whether `axes` can be ordered so that each steps over all that those before it span, from `span` on.
bool nest(const IndexMap& map, const Ints& axes, Dim span) {
  return axes.empty() || std::ranges::any_of(axes, [&](int64_t axis) {
           const Dim stride = map.strides[axis], step = provably_at_most(0, stride) ? stride : -stride;
           Ints rest = axes;
           std::erase(rest, axis);
           const Dim reach = map.shape[axis].is_constant() && step.is_constant() && span.is_constant()
                                 ? step * (map.shape[axis] - 1) + span
                                 : step * map.shape[axis];
           return provably_at_most(span, step) && nest(map, rest, reach);
         });
}

/// Whether positions that differ along the axes that `counts` picks are sure to name different elements.
bool keeps_apart(const IndexMap& map, const std::function<bool(int64_t)>& counts) {
  Ints axes;
  for (int64_t axis = std::ssize(map.shape); axis-- > 0;)
    if (counts(axis) && !provably_at_most(map.shape[axis], 1)) axes.push_back(axis);
  return nest(map, axes, 1);
}

/// Adds each value to the element that it has the flat position of, one after another. The forward pass has
/// read those elements, so they exist.
Tensor added_at(const Tensor& positions, const Tensor& values, const Tensor& total) {
  const IndexMap anywhere{values.shape(), Shape(values.rank()), 0};
  return emit(
      Scatter{
          .map = anywhere, .stride = 1, .limit = total.type().elements(), .combines = true, .in_range = true},
      {total, positions, values});
}

Tensor positions_of(const IndexMap& map) { return emit(Iota{map.shape, map.strides, map.offset}); }

/// The last axes of a map, if they are few and short, and it names no element twice while they stand still.
std::optional<Ints> tap_axes(const IndexMap& map) {
  Ints taps;
  for (int64_t count = 1;;) {
    if (keeps_apart(map, [&](int64_t axis) { return !contains(taps, axis); })) return taps;
    if (taps.size() == map.shape.size()) return std::nullopt;
    taps.push_back(std::ssize(map.shape) - 1 - std::ssize(taps));
    const Dim size = map.shape[taps.back()];
    if (!size.is_constant() || size == 0 || size.constant() > most_taps / count) return std::nullopt;
    count *= size.constant();
  }
}

}  // namespace

Tensor added_through(const IndexMap& map, const Tensor& values, const OptionalTensor& total,
                     const TensorType& type) {
  const std::optional<Ints> taps = tap_axes(map);
  if (!taps) return added_at(positions_of(map), values, total.value_or(zeros_of(type)));
  OptionalTensor sum = total;
  Ints tap(taps->size());
  do {
    Slice one{Shape(values.rank()), Ints(values.rank(), 1), map.shape};
    for (size_t i = 0; i < tap.size(); ++i) {
      one.starts[(*taps)[i]] = tap[i];
      one.shape[(*taps)[i]] = 1;
    }
    const IndexMap block = map.sliced(one.starts, one.steps, one.shape);
    const Tensor piece = emit(one, {values});
    sum =
        emit(Update{block}, {sum.value_or(zeros_of(type)), sum ? emit(View{block}, {*sum}) + piece : piece});
  } while (next_index(tap, evaluate(pick(map.shape, *taps))));
  return *sum;
}

template <>
void pull_back(const Slice& op, Step& step) {
  const auto& [starts, steps, shape] = op;
  const Tensor x = step[0], dy = step.gradient();
  const IndexMap map = IndexMap::dense(x.shape()).sliced(starts, steps, shape);
  const OptionalTensor total = step.take_total(0);
  step.give(0,
            emit(Update{map}, {total.value_or(zeros_like(x)), total ? emit(View{map}, {*total}) + dy : dy}));
}

template <>
void pull_back(const Broadcast& /*op*/, Step& step) {
  const Shape shape = step[0].shape();
  Tensor dx = step.gradient();
  Ints repeated;
  for (int64_t axis = 0; axis < dx.rank(); ++axis)
    if (shape[axis] == 1 && dx.size(axis) != 1) repeated.push_back(axis);
  if (!repeated.empty()) dx = emit(Reduce{Reduction::sum, repeated}, {dx});
  // Only the run finds out whether a free size is 1.
  for (int64_t axis = 0; axis < dx.rank(); ++axis) {
    const Dim size = shape[axis];
    if (size == dx.size(axis) || provably_different(size, 1)) continue;
    const Shape none(dx.rank());
    const Tensor same =
        narrow(pad(dx, none, with_size(none, axis, max(size - dx.size(axis), 0)), 0), axis, 0, size);
    dx = where(Operand(size) == 1, sum(dx, axis, true), same);
  }
  step.give(0, dx);
}

template <>
void pull_back(const Update& op, Step& step) {
  if (op.tracks_range) refuse("a tracked range has no gradient");
  const IndexMap& map = op.map;
  if (step.wants(1)) step.give(1, emit(View{map}, {step.gradient()}));
  if (step.wants(0)) step.give(0, emit(Update{map}, {step.gradient(), zeros_like(step[1])}));
}

template <>
void pull_back(const Concat& op, Step& step) {
  const int64_t axis = op.axis;
  Dim start = 0;
  for (size_t i = 0; const Tensor& piece : step.operands()) {
    step.give(i++, narrow(step.gradient(), axis, start, piece.size(axis)));
    start += piece.size(axis);
  }
}

template <>
void pull_back(const Pad& op, Step& step) {
  const Tensor x = step[0], dy = step.gradient();
  const Shape& before = op.before;
  step.give(0, emit(Slice{before, Ints(x.rank(), 1), x.shape()}, {dy}));
  if (step.wants(1))
    step.give(1, sum(emit(Update{block_of(dy.shape(), before, x.shape())}, {dy, zeros_like(x)})));
}

template <>
void pull_back(const Gather& op, Step& step) {
  const auto& [map, stride, limit, wraps, in_range, in_panels, line] = op;
  if (in_panels) refuse("packed weights have no gradient");
  const Tensor indices = step[1], total = step.take_total(0).value_or(zeros_like(step[0]));
  // A scatter's values may meet only along axes of stride 0. Under one index for all, they move together.
  const bool is_one_index = strip_views(step.node().operand(1))->type().elements() == 1;
  const IndexMap reach =
      is_one_index ? map : IndexMap{joined(map.shape, {limit}), joined(map.strides, {stride}), 0};
  if (keeps_apart(reach, [&](int64_t axis) { return reach.strides[axis] != 0; }))
    return step.give(0, emit(Scatter{map, stride, limit, wraps, true, Reduction::sum, in_range},
                             {total, indices, step.gradient()}));
  const Tensor index = wraps ? where(indices < 0, indices + limit, indices) : indices;
  step.give(0, added_at(positions_of(map) + index * stride, step.gradient(), total));
}

template <>
void pull_back(const Scatter& op, Step& step) {
  const Tensor old = step[0], indices = step[1], values = step[2], dy = step.gradient();
  const auto gathered = [&](const Tensor& x) {
    return emit(Gather{op.map, op.stride, op.limit, op.wraps, op.in_range}, {x, indices});
  };
  const auto scattered = [&](const Tensor& x, const Tensor& more) { return emit(op, {x, indices, more}); };
  const auto counted = [&](const Tensor& in_old, const Tensor& in_values) {
    return emit(Scatter{op.map, op.stride, op.limit, op.wraps, true, Reduction::sum, op.in_range},
                {cast(in_old, DType::i32), indices, cast(in_values, DType::i32)});
  };
  if (!op.combines) {
    const Tensor turn = positions_of(IndexMap::dense(values.shape()));
    const Tensor last_turn = scattered(zeros(old.shape(), DType::i64), turn);
    step.give(0, scattered(dy, zeros_like(values)));
    step.give(2, where(gathered(last_turn) == turn, gathered(dy), 0));
  } else if (op.reduction == Reduction::sum) {
    step.give(0, dy);
    step.give(2, gathered(dy));
  } else if (op.reduction == Reduction::product) {
    const Tensor rest = scattered(nonzero_factors(old), nonzero_factors(values));
    const Tensor zero_count = counted(old == 0, values == 0);
    step.give(0, dy * product_without(old, rest, zero_count));
    step.give(2, gathered(dy) * product_without(values, gathered(rest), gathered(zero_count)));
  } else {
    const Tensor stays = old == step.result(), wins = values == gathered(step.result());
    const Tensor share = dy / counted(stays, wins);
    step.give(0, where(stays, share, 0));
    step.give(2, where(wins, gathered(share), 0));
  }
}

/// Each replica's loss counts towards one total, so a piece's gradient goes back to where it came from.
template <>
void pull_back(const Exchange& op, Step& step) {
  const Gradients gradients = step.gradients();
  for (const int64_t i : step.wanted()) {
    if (!gradients[i]) continue;
    const Tensor returned = emit_all(Exchange{op.group_size, op.group_stride, true}, {*gradients[i]}).front();
    step.give(i, op.scatters ? returned : sum(returned, 0));
  }
}

template <>
void pull_back(const Transpose& op, Step& step) {
  step.give(0, permute(step.gradient(), inverse_permutation(op.permutation)));
}

template <>
void pull_back(const View& op, Step& step) {
  step.give(0, added_through(op.map, step.gradient(), step.take_total(0), step[0].type()));
}

template <>
void pull_back(const Reshape& /*op*/, Step& step) {
  step.give(0, step.gradient());
}

template <>
void pull_back(const Checkpoint& /*op*/, Step& step) {
  step.give(0, step.gradient());
}

template <>
void pull_back(const IoTileCopy& /*op*/, Step& step) {
  step.give(0, step.gradient());
}

template <>
void pull_back(const StageCopy& /*op*/, Step& step) {
  step.give(0, step.gradient());
}

}  // namespace kiln::autodiff
