#include "kiln/ir/primitives/ordered.h"

#include <algorithm>
#include <cmath>

#include "kiln/ir/shape/index_map.h"

namespace kiln {
namespace {

void expect_one_axis(const Inference& in, const Ints& axes) {
  in.expect_operands(1);
  in.expect_axes(axes, 0);
  if (axes.size() != 1) fail("expected one axis, got {}", to_string(axes));
}

/// The result whose each row is what `transform` makes of the operand's.
template <class T, class Transform>
Array map_rows(const Evaluation& in, const Ints& axes, const Transform& transform) {
  const Ints order = joined(other_axes(axes, std::ssize(in[0].shape())), axes);
  const auto by_rows = [&](const Array& array) {
    return Strides::of(IndexMap::dense(array.type().shape).transposed(order));
  };
  const std::vector<T> values = read_strided(in[0], by_rows(in[0])).template values<T>();
  const int64_t length = in[0].shape()[axes[0]];
  decltype(transform(values)) rows;
  for (int64_t first = 0; first < std::ssize(values); first += length)
    std::ranges::copy(transform(part(values, first, first + length)), std::back_inserter(rows));
  Array result = in.new_result();
  write_strided(result, by_rows(result), Array::of(result.dtype(), by_rows(result).shape, rows));
  return result;
}

double log_add_exp(double a, double b) {
  return apply(Fn::max, a, b) + std::log1p(std::exp(a == b ? 0 : -std::abs(a - b)));
}

}  // namespace

TensorType Accumulate::infer(Inference& in) const {
  expect_one_axis(in, axes);
  if (!info(combiner(reduction)).accepts(in[0].dtype)) fail("not defined for {}", in[0].dtype);
  if (log && reduction != Reduction::sum) fail("only a sum can be taken of logarithms");
  if (log) in.expect_float(0);
  return in[0];
}

Array Accumulate::evaluate(const Evaluation& in) const {
  return with_wide_type(in[0].dtype(), [&]<class T>(T) {
    return map_rows<T>(in, axes, [&](std::vector<T> row) {
      for (size_t i = 1; i < row.size(); ++i)
        row[i] = log ? static_cast<T>(log_add_exp(row[i - 1], row[i]))
                     : apply(combiner(reduction), row[i - 1], row[i]);
      return row;
    });
  });
}

TensorType Argsort::infer(Inference& in) const {
  expect_one_axis(in, axes);
  TensorType result{DType::i64, in[0].shape};
  in.require_at_most(0, count, "a count must not be negative");
  in.require_at_most(count, result.shape[axes[0]], "the axis must have as many elements as are asked for");
  result.shape[axes[0]] = count;
  return result;
}

Array Argsort::evaluate(const Evaluation& in) const {
  return with_wide_type(in[0].dtype(), [&]<class T>(T) {
    const auto is_less = [](T a, T b) { return a < b || (!std::isnan(a) && std::isnan(b)); };
    return map_rows<T>(in, axes, [&](const std::vector<T>& row) {
      Ints positions = first_axes(std::ssize(row));
      std::ranges::sort(positions, [&](int64_t i, int64_t j) {
        if (is_less(row[i], row[j])) return !descending;
        return is_less(row[j], row[i]) ? descending : i < j;
      });
      return part(positions, 0, in.value_of(count));
    });
  });
}

}  // namespace kiln
