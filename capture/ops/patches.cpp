#include "kiln/capture/ops/patches.h"

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/scattering.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/capture/ops/window_geometry.h"
#include "kiln/ir/primitives/scatter.h"

namespace kiln::ops {
namespace {

Window patch_window(const Ints& size, int64_t rank, const WindowOptions& options) {
  return window_of(window_size(size, rank), Ints(rank, 1), options);
}

/// Adds each tap's columns, [batch, channels, taps, windows], to the whole padded image in turn.
Tensor add_tap_by_tap(const Tensor& values, const Shape& image, const Window& window) {
  Shape padded = part(values.shape(), 0, 2), windows = padded;
  for (size_t axis = 0; axis < image.size(); ++axis) {
    padded.push_back(image[axis] + window.pad_before[axis] + window.pad_after[axis]);
    windows.push_back(floor_div(padded.back() - extent(window, axis), window.strides[axis]) + 1);
  }
  Tensor sums = zeros(padded, values.dtype());
  Ints tap(image.size());
  int64_t number = 0;
  do {
    Shape corner(2);
    for (size_t axis = 0; axis < tap.size(); ++axis) corner.emplace_back(tap[axis] * window.dilations[axis]);
    const IndexMap places =
        IndexMap::dense(padded).sliced(corner, joined<int64_t>({1, 1}, window.strides), windows);
    sums = emit(Scatter{places, 0, 1, false, true, Reduction::sum, true},
                {sums, zeros(windows, DType::i64), reshape(select(values, 2, number++), windows)});
  } while (next_index(tap, window.size));
  for (size_t axis = 0; axis < image.size(); ++axis)
    sums = narrow(sums, 2 + axis, window.pad_before[axis], image[axis]);
  return sums;
}

}  // namespace

Tensor im2col(const Operand& x, const Ints& size, const WindowOptions& options) {
  require_rank(x, 3, unbounded, "an input");
  const Tensor windows = taps(x, patch_window(size, x.rank() - 2, options), 0);
  return flatten(transpose(flatten(windows, 2, -2)), 1, 2);
}

Tensor col2im(const Operand& columns, const Shape& image, const Ints& size, const WindowOptions& options) {
  require_rank(columns, 3, 3, "columns");
  // Taps in the padding land on one spare element.
  const Dim pixels = product(image);
  const Tensor numbers = reshape(arange(pixels), joined({1, 1}, image));
  const Window window = patch_window(size, std::ssize(image), options);
  const Tensor windows = taps(numbers, window, pixels);
  const Tensor targets = transpose(flatten(windows, 0, -2));
  require_equal(columns.size(2), targets.size(1), "there must be a column for each window");
  const Tensor values = unflatten(columns, 1, {-1, targets.size(0)});
  constexpr int64_t most_separate_taps = 32;
  if (product(window.size) <= most_separate_taps && is_float(values.dtype()))
    return narrowed(add_tap_by_tap(widened(values), image, window), columns);
  // With the channels last, one target serves a whole vector of them.
  const Tensor sums = put(zeros({values.size(0), pixels + 1, values.size(1)}, values.dtype()), targets,
                          moveaxis(values, 1, -1), 1, {Combine::sum});
  return unflatten(transpose(narrow(sums, 1, 0, pixels)), 2, image);
}

}  // namespace kiln::ops
