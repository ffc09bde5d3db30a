// Every `stride`th result of a transposed convolution uses the same few taps. So it is a plain convolution
// that gives each such phase its own output channels, which are then interleaved. No phase gets a made-up tap
// of zero, which would carry a NaN or an infinity to results that do not depend on it.

#include <utility>

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/capture/ops/window_geometry.h"
#include "kiln/capture/ops/windows.h"

namespace kiln::ops {
namespace {

/// Computes [batch, (positions, phases)..., groups, outputs] for a filter of
/// [groups, inputs, outputs, (taps, phases)...].
class Phases {
 public:
  Phases(Tensor x, const Window& window)
      : x_(std::move(x)), window_(window), rank_(std::ssize(window.size)) {}

  /// Where the stride does not divide the filter's size, the last phases have one tap less than the first.
  Tensor compute(const Tensor& filter, int64_t axis = 0) const {
    if (axis == rank_) return convolve(filter);
    const int64_t stride = window_.strides[axis], longer = window_.size[axis] % stride, taps = 3 + 2 * axis;
    if (longer == 0) return compute(filter, axis + 1);
    const Tensor first = compute(narrow(filter, taps + 1, 0, longer), axis + 1);
    const Tensor shorter = slice(slice(filter, taps + 1, longer), taps, 0, -1);
    const int64_t phases = 2 + 2 * axis;
    return concat({first, shorter.size(taps) == 0
                              ? zeros(with_size(first.shape(), phases, stride - longer), first.dtype())
                              : compute(shorter, axis + 1)},
                  phases);
  }

  /// How many more positions each phase has than the input.
  Dim growth(int64_t axis) const {
    return (ceil_div(window_.size[axis], window_.strides[axis]) - 1) * window_.dilations[axis];
  }

 private:
  Tensor convolve(const Tensor& filter) const {
    WindowOptions plain{.dilation = window_.dilations};
    Ints phase_axes, tap_axes, order{0};
    for (int64_t i = 0; i < rank_; ++i) {
      tap_axes.push_back(3 + 2 * i);
      phase_axes.push_back(4 + 2 * i);
      plain.padding.push_back((filter.size(tap_axes[i]) - 1) * window_.dilations[i]);
      plain.padding_after.push_back(growth(i));
      order = joined(order, {rank_ + 3 + i, 2 + i});
    }
    const Tensor weight =
        permute(flip(filter, tap_axes), joined(joined(joined<int64_t>({0}, phase_axes), {2, 1}), tap_axes));
    const Tensor y = conv(x_, flatten(weight, 0, rank_ + 1), {}, plain, filter.size(0).constant());
    return permute(unflatten(y, 1, part(weight.shape(), 0, rank_ + 2)), joined(order, {1, rank_ + 2}));
  }

  Tensor x_;
  const Window& window_;
  int64_t rank_;
};

/// Moves the zeros that a stride implies into the input.
Tensor spread(const Tensor& x, int64_t axis, int64_t stride) {
  return slice_scatter(zeros(with_size(x.shape(), axis, x.size(axis) * stride), x.dtype()), x, axis, 0,
                       stride);
}

}  // namespace

Tensor conv_transpose(const Operand& x, const Operand& weight, const OptionalTensor& bias,
                      const WindowOptions& options, int64_t groups) {
  const Ints size = filter_size(x, weight);
  Window window = window_of(size, Ints(size.size(), 1), options);
  Tensor input = x, filter = weight;
  const Shape none(x.rank());
  Shape phased{groups, floor_div(weight.size(0), groups), weight.size(1)}, lengths;
  for (int64_t i = 0; i < std::ssize(size); ++i) {
    int64_t& stride = window.strides[i];
    require_at_most(1, min(stride, window.dilations[i]), "a stride and a dilation must be positive");
    lengths.push_back((x.size(i + 2) - 1) * stride + extent(window, i));
    if (stride > 1 && window.dilations[i] > 1) input = spread(input, i + 2, std::exchange(stride, 1));
    const Dim taps = ceil_div(size[i], stride);
    filter = pad(filter, none, with_size(none, i + 2, taps * stride - size[i]), 0);
    phased = joined(phased, {taps, stride});
  }

  const Phases phases(input, window);
  Shape whole{x.size(0)}, before{0}, after{0};
  for (int64_t i = 0; i < std::ssize(size); ++i) {
    whole.push_back((input.size(i + 2) + phases.growth(i)) * window.strides[i]);
    before.push_back(-window.pad_before[i]);
    after.push_back(lengths[i] - window.pad_after[i] - whole.back());
  }
  const Tensor interleaved =
      reshape(phases.compute(reshape(filter, phased)), joined(whole, {groups * weight.size(1)}));
  const Tensor y = moveaxis(pad(interleaved, joined(before, {0}), joined(after, {0}), 0), -1, 1);
  return bias ? y + along_axis(broadcast_to(*bias, {y.size(1)}), 1, y.rank()) : y;
}

}  // namespace kiln::ops
