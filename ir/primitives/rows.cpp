#include "kiln/ir/primitives/rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kiln/ir/shape/index_map.h"

namespace kiln {
namespace {

/// Visits a tensor with `axes` moved last, so that each row is contiguous.
Strides rows_last(const Array& array, const Ints& axes) {
  const Ints order = joined(other_axes(axes, std::ssize(array.shape())), axes);
  return Strides::of(IndexMap::dense(array.type().shape).transposed(order));
}

template <class Transform>
Array transform_rows(const Array& array, const Ints& axes, const Transform& transform) {
  const Strides map = rows_last(array, axes);
  std::vector<double> values = read_strided(array, map).values<double>();
  const size_t length = product(pick(array.shape(), axes));
  for (size_t first = 0; first < values.size(); first += length)
    transform(std::span(values).subspan(first, length));
  Array result(array.dtype(), array.shape());
  write_strided(result, map, Array::of(array.dtype(), map.shape, values));
  return result;
}

TensorType infer_float_rows(const Inference& in, const Ints& axes) {
  in.expect_operands(1);
  in.expect_float(0);
  in.expect_axes(axes, 0);
  return in[0];
}

}  // namespace

Fn combiner(Reduction reduction) {
  return std::array{Fn::add, Fn::mul, Fn::min, Fn::max}[static_cast<int>(reduction)];
}

Array identity_of(Reduction reduction, DType dtype) {
  // Converting an infinity gives an integer type's extreme.
  const double lowest = dtype == DType::boolean ? 0 : -INFINITY;
  return Array::of<double>(dtype, {},
                           {std::array<double, 4>{0, 1, INFINITY, lowest}[static_cast<int>(reduction)]});
}

TensorType Reduce::infer(Inference& in) const {
  in.expect_operands(1);
  in.expect_axes(axes, 0);
  if (!info(combiner(reduction)).accepts(in[0].dtype)) fail("not defined for {}", in[0].dtype);
  TensorType result = in[0];
  for (const int64_t axis : axes) result.shape[axis] = 1;
  return result;
}

Array Reduce::evaluate(const Evaluation& in) const {
  return with_wide_type(in[0].dtype(), [&]<class T>(T) {
    const std::vector<T> values = read_strided(in[0], rows_last(in[0], axes)).template values<T>();
    const size_t length = product(pick(in[0].shape(), axes));
    std::vector<T> totals(product(in.result_shape()),
                          identity_of(reduction, in[0].dtype()).template values<T>()[0]);
    for (size_t i = 0; i < values.size(); ++i)
      totals[i / length] = apply(combiner(reduction), totals[i / length], values[i]);
    return Array::of(in[0].dtype(), in.result_shape(), totals);
  });
}

TensorType Softmax::infer(Inference& in) const { return infer_float_rows(in, axes); }

Array Softmax::evaluate(const Evaluation& in) const {
  return transform_rows(in[0], axes, [&](std::span<double> row) { apply_softmax(row, log); });
}

TensorType Normalize::infer(Inference& in) const { return infer_float_rows(in, axes); }

Array Normalize::evaluate(const Evaluation& in) const {
  return transform_rows(in[0], axes, [&](std::span<double> row) {
    const double mean = centred ? std::accumulate(row.begin(), row.end(), 0.0) / row.size() : 0;
    for (double& x : row) x -= mean;
    const double variance = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / row.size();
    for (double& x : row) x /= std::sqrt(variance + epsilon);
  });
}

Ints other_axes(const Ints& axes, int64_t rank) {
  Ints others = first_axes(rank);
  std::erase_if(others, [&](int64_t axis) { return contains(axes, axis); });
  return others;
}

void apply_softmax(std::span<double> row, bool log) {
  double largest = -INFINITY, ones = 0, others = 0;
  for (const double x : row) largest = std::max(largest, x);
  for (const double x : row) (x == largest ? ones : others) += std::exp(x - largest);
  for (double& x : row)
    x = log ? x - largest - std::log1p(ones - 1 + others) : std::exp(x - largest) / (ones + others);
}

}  // namespace kiln
