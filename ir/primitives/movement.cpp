#include "kiln/ir/primitives/movement.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace kiln {
namespace {

Array read(const Evaluation& in, const IndexMap& map) {
  return read_strided(in[0], Strides::of(map, in.environment.symbols));
}

IndexMap dense_operand(const Evaluation& in) { return IndexMap::dense(in[0].type().shape); }

void expect_rank(const Inference& in, std::initializer_list<size_t> lengths) {
  if (std::ranges::any_of(lengths, [&](size_t length) { return length != in[0].shape.size(); }))
    fail("expected each attribute to have one entry for each of the {} axes", in[0].rank());
}

}  // namespace

TensorType Reshape::infer(Inference& in) const {
  in.expect_operands(1);
  if (product(shape) != in[0].elements())
    in.require_equal(product(shape), in[0].elements(),
                     fmt::format("{} must hold as many elements", brief(shape)));
  return {in[0].dtype, shape};
}

TensorType Transpose::infer(Inference& in) const {
  in.expect_operands(1);
  if (!std::ranges::is_permutation(permutation, first_axes(in[0].rank())))
    misfit("{} is not a permutation of the axes", to_string(permutation));
  return {in[0].dtype, pick(in[0].shape, permutation)};
}

Array Transpose::evaluate(const Evaluation& in) const {
  return read(in, dense_operand(in).transposed(permutation));
}

TensorType Broadcast::infer(Inference& in) const {
  in.expect_operands(1);
  expect_rank(in, {shape.size()});
  for (size_t axis = 0; axis < shape.size(); ++axis)
    in.require_equal(stretch(in[0].shape[axis], shape[axis]), shape[axis],
                     "sizes must be equal, or 1, to broadcast");
  return {in[0].dtype, shape};
}

Array Broadcast::evaluate(const Evaluation& in) const {
  return read(in, dense_operand(in).broadcast(to_shape(in.result_shape())));
}

TensorType Slice::infer(Inference& in) const {
  in.expect_operands(1);
  expect_rank(in, {starts.size(), steps.size(), shape.size()});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (steps[axis] == 0) fail("a step must not be 0");
    const Dim last = starts[axis] + (shape[axis] - 1) * steps[axis];
    const auto [lowest, highest] =
        steps[axis] > 0 ? std::pair(starts[axis], last) : std::pair(last, starts[axis]);
    // An empty slice may start anywhere.
    for (const Dim slack : {lowest, in[0].shape[axis] - 1 - highest})
      if (!provably_at_most(0, slack))
        in.require_at_most(0, slack * min(shape[axis], 1), "the slice must lie inside the tensor");
  }
  return {in[0].dtype, shape};
}

Array Slice::evaluate(const Evaluation& in) const {
  return read(in, dense_operand(in).sliced(starts, steps, shape));
}

TensorType View::infer(Inference& in) const {
  in.expect_operands(1);
  expect_valid_map(map, in[0].elements());
  return {in[0].dtype, map.shape};
}

Array View::evaluate(const Evaluation& in) const { return read(in, map); }

TensorType Update::infer(Inference& in) const {
  in.expect_operands(2);
  in.expect_same_dtype(0, 1);
  if (tracks_range && (in[0].dtype != DType::f32 || provably_at_most(in[0].elements(), 1)))
    fail("a range needs a destination of at least two f32");
  expect_valid_map(map, in[0].elements() - (tracks_range ? 2 : 0));
  if (in[1].shape != map.shape) fail("expected values of shape {}", to_string(map.shape));
  return in[0];
}

Array Update::evaluate(const Evaluation& in) const {
  Array result = in[0].copy();
  write_strided(result, Strides::of(map, in.environment.symbols), in[1]);
  if (!tracks_range) return result;
  std::array<double, 2> range{};
  result.read<double>(result.size() - 2, range);
  for (const double x : in[1].values<double>())
    range = std::isnan(x) ? std::array{x, x} : std::array{std::min(range[0], x), std::max(range[1], x)};
  result.write<double>(result.size() - 2, range);
  return result;
}

TensorType Concat::infer(Inference& in) const {
  if (in.operands.empty()) fail("expected at least one operand");
  in.expect_axes({axis}, 0);
  TensorType result = in[0];
  for (size_t i = 1; i < in.operands.size(); ++i) {
    in.expect_same_dtype(0, i);
    if (in[i].rank() != result.rank()) misfit("expected operands of one rank");
    result.shape[axis] += in[i].shape[axis];
    for (int64_t other = 0; other < result.rank(); ++other)
      if (other != axis)
        in.require_equal(in[i].shape[other], result.shape[other], "the other axes must match");
  }
  return result;
}

Array Concat::evaluate(const Evaluation& in) const {
  Array result = in.new_result();
  Shape starts(result.shape().size());
  for (const Array& piece : in.operands) {
    write_strided(result, Strides::of(block_of(result.type().shape, starts, piece.type().shape)), piece);
    starts[axis] += piece.shape()[axis];
  }
  return result;
}

TensorType Pad::infer(Inference& in) const {
  in.expect_operands(2);
  in.expect_same_dtype(0, 1);
  expect_rank(in, {before.size(), after.size()});
  if (in[1].rank() != 0) fail("expected a scalar to pad with");
  TensorType result = in[0];
  for (size_t axis = 0; axis < before.size(); ++axis) {
    in.require_at_most(0, min(before[axis], after[axis]), "padding must not be negative");
    result.shape[axis] += before[axis] + after[axis];
  }
  return result;
}

Array Pad::evaluate(const Evaluation& in) const {
  Array result = read_strided(in[1], {in.result_shape(), Ints(before.size()), 0});
  const IndexMap inside = block_of(result.type().shape, before, in[0].type().shape);
  write_strided(result, Strides::of(inside, in.environment.symbols), in[0]);
  return result;
}

IndexMap block_of(const Shape& whole, const Shape& starts, const Shape& shape) {
  return IndexMap::dense(whole).sliced(starts, Ints(whole.size(), 1), shape);
}

void expect_valid_map(const IndexMap& map, Dim elements) {
  if (map.shape.size() != map.strides.size()) fail("expected one stride for each axis");
  if (is_static(joined(joined(map.shape, map.strides), {map.offset, elements})))
    Strides::of(map).check_within(elements.constant());
}

}  // namespace kiln
