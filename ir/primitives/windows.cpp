#include "kiln/ir/primitives/windows.h"

#include <algorithm>

#include "kiln/ir/data/add_multiple.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln {
namespace {

/// Calls `visit(output pixel, tap, input pixel)`, each numbered in row-major order, for every tap
/// that falls inside the input.
template <class Visit>
void for_each_tap(const Window& window, const Evaluation& in, const Visit& visit) {
  const Ints positions = part(in.result_shape(), 0, -1), padding = in.value_of(window.pad_before);
  if (product(positions) == 0) return;
  Ints position(positions.size());
  int64_t output = 0;
  do {
    Ints tap(window.rank());
    int64_t tap_number = 0;
    do {
      int64_t input = position[0];
      bool inside = true;
      for (size_t axis = 0; axis < window.rank(); ++axis) {
        const int64_t at =
            position[axis + 1] * window.strides[axis] + tap[axis] * window.dilations[axis] - padding[axis];
        inside = inside && at >= 0 && at < in[0].shape()[axis + 1];
        input = input * in[0].shape()[axis + 1] + at;
      }
      if (inside) visit(output, tap_number, input);
      ++tap_number;
    } while (next_index(tap, window.size));
    ++output;
  } while (next_index(position, positions));
}

}  // namespace

Attributes Window::attributes() {
  return {{"size", &size},
          {"strides", &strides},
          {"dilations", &dilations},
          {"pad_before", &pad_before},
          {"pad_after", &pad_after}};
}

Shape Window::infer_positions(Inference& in) const {
  for (const size_t length :
       {strides.size(), dilations.size(), pad_before.size(), pad_after.size(), in[0].shape.size() - 2})
    if (length != rank() || length == 0)
      fail("the input, strides, dilations and padding must all have {} spatial axes", rank());
  Shape positions{in[0].shape[0]};
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (std::min({size[axis], strides[axis], dilations[axis]}) < 1)
      fail("sizes, strides and dilations must be positive");
    in.require_at_most(0, min(pad_before[axis], pad_after[axis]), "padding must not be negative");
    const Dim extent = Dim(size[axis] - 1) * dilations[axis] + 1;
    const Dim padded = in[0].shape[axis + 1] + pad_before[axis] + pad_after[axis];
    const Dim count = floor_div(padded - extent, strides[axis]) + 1;
    in.require_at_most(0, count, "the window must fit in the padded input");
    positions.push_back(count);
  }
  return positions;
}

TensorType Conv::infer(Inference& in) const {
  in.expect_operands(2);
  in.expect_same_dtype(0, 1);
  if (in[0].dtype == DType::boolean) fail("not defined for bool");
  const Shape positions = window.infer_positions(in);
  if (in[1].rank() != in[0].rank() || !is_static(in[1].shape) ||
      part(in[1].shape, 0, -2) != to_shape(window.size))
    fail("expected a filter of fixed shape for a window of {}", to_string(window.size));
  const Dim outputs = in[1].shape.back();
  if (groups < 1 || outputs.constant() % groups != 0)
    fail("{} output channels do not divide into {} groups", outputs, groups);
  in.require_equal(in[0].shape.back(), in[1].shape[window.rank()] * groups,
                   "the input and the filter must have the same channels");
  return {in[0].dtype, joined(positions, {outputs})};
}

Array Conv::evaluate(const Evaluation& in) const {
  const int64_t outputs = in[1].shape().back(), depth = in[1].shape()[window.rank()],
                width = outputs / groups;
  // Unsigned arithmetic wraps to the same bits as signed.
  const auto convolve = [&]<class T>(T) {
    const std::vector<T> x = in[0].values<T>(), filter = in[1].values<T>();
    std::vector<T> y(product(in.result_shape()));
    for_each_tap(window, in, [&](int64_t output, int64_t tap, int64_t input) {
      for (int64_t group = 0; group < groups; ++group)
        for (int64_t c = 0; c < depth; ++c)
          add_multiple(y.data() + output * outputs + group * width, x[(input * groups + group) * depth + c],
                       filter.data() + (tap * depth + c) * outputs + group * width, width);
    });
    return Array::of(in[0].dtype(), in.result_shape(), y);
  };
  return is_float(in[0].dtype()) ? convolve(double{}) : convolve(uint64_t{});
}

TensorType Pool::infer(Inference& in) const {
  in.expect_operands(1);
  if (!info(combiner(reduction)).accepts(in[0].dtype)) fail("not defined for {}", in[0].dtype);
  const Shape positions = window.infer_positions(in);
  return {in[0].dtype, joined(positions, {in[0].shape.back()})};
}

Array Pool::evaluate(const Evaluation& in) const {
  const int64_t channels = in[0].shape().back();
  return with_wide_type(in[0].dtype(), [&]<class T>(T) {
    const std::vector<T> x = in[0].values<T>();
    std::vector<T> y(product(in.result_shape()),
                     identity_of(reduction, in[0].dtype()).template values<T>()[0]);
    for_each_tap(window, in, [&](int64_t output, int64_t /*tap*/, int64_t input) {
      for (int64_t c = 0; c < channels; ++c)
        y[output * channels + c] =
            apply(combiner(reduction), y[output * channels + c], x[input * channels + c]);
    });
    return Array::of(in[0].dtype(), in.result_shape(), y);
  });
}

}  // namespace kiln
