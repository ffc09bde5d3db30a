#include "kiln/capture/ops/regions.h"

#include <cmath>

#include "kiln/capture/ops/checked_positions.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/indexing.h"
#include "kiln/capture/ops/positions.h"
#include "kiln/capture/ops/reductions.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/sizes.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/capture/ops/window_geometry.h"
#include "kiln/capture/ops/windows.h"

namespace kiln::ops {
namespace {

/// Images whose pixels are read with all their channels at once, as a last axis.
class Images {
 public:
  explicit Images(const Tensor& x)
      : height_(x.size(2)), width_(x.size(3)), pixels_(flatten(moveaxis(widened(x), 1, -1), 0, 2)) {}

  DType dtype() const { return pixels_.dtype(); }

  /// The nearest pixel that there is.
  Tensor at(const Tensor& image, const Tensor& y, const Tensor& x) const {
    const auto index = [](const Tensor& position, Dim length) {
      return clip(cast(position, DType::i64), 0, length - 1);
    };
    return take(pixels_, (image * height_ + index(y, height_)) * width_ + index(x, width_));
  }

  /// The four weighted pixels whose sum is the bilinear sample. Those beyond the edges are zero.
  Tensors around(const Tensor& image, const Tensor& y, const Tensor& x) const {
    const auto share = [](const Tensor& tap, const Tensor& position, Dim length) {
      return where((tap >= 0) & (tap < length), 1 - abs(position - tap), 0);
    };
    Tensors terms;
    for (const Tensor& row : {floor(y), floor(y) + 1})
      for (const Tensor& column : {floor(x), floor(x) + 1})
        terms.push_back(at(image, row, column) *
                        unsqueeze(share(row, y, height_) * share(column, x, width_), {-1}));
    return terms;
  }

 private:
  Dim height_, width_;
  Tensor pixels_;
};

Tensor total(const Tensors& terms) { return (terms[0] + terms[1]) + (terms[2] + terms[3]); }

/// Samples have the axes [box, bin's row, bin's column, sample's row, sample's column].
Tensor on_axis(const Tensor& vector, int64_t axis) { return along_axis(vector, axis, 5); }

/// One of the image's two axes, as the boxes lie on it.
struct Side {
  int64_t axis;  // 0 down, 1 across
  Dim length, bins;

  Tensor start(const Tensor& boxes) const { return on_axis(select(boxes, 1, 1 - axis), 0); }
  Tensor end(const Tensor& boxes) const { return on_axis(select(boxes, 1, 3 - axis), 0); }
  Tensor bin_numbers(DType dtype) const { return on_axis(cast(arange(bins), dtype), 1 + axis); }
  /// A whole number over the count of bins, rounded down or up. Dividing floats could be off by one.
  Tensor per_bin(const Tensor& whole, bool rounds_up) const {
    return cast(floor_divide(cast(whole, DType::i64) + (rounds_up ? bins - 1 : 0), bins), whole.dtype());
  }
  /// As many as the bin with the most needs.
  Tensor sample_numbers(const Tensor& counts) const {
    const Dim most = to_size(maximum(amax(cast(counts, DType::i64)), 1));
    return on_axis(cast(arange(most), counts.dtype()), 3 + axis);
  }
};

struct Samples {
  Tensor positions, are_used, count;
};

Samples aligned_samples(const Side& side, const Tensor& boxes, const RoiAlignOptions& options) {
  const Tensor given = side.end(boxes) - side.start(boxes),
               span = options.aligned ? given : maximum(given, 1);
  const Tensor bin = span / side.bins;
  const Tensor count =
      options.samples > 0 ? full({}, options.samples, boxes.dtype()) : side.per_bin(ceil(span), true);
  const Tensor sample = side.sample_numbers(count);
  const Tensor position =
      side.start(boxes) + side.bin_numbers(boxes.dtype()) * bin + (sample + 0.5) * bin / count;
  // A sample within a pixel of the image moves onto it. One further out stays there, and reads zeros.
  const Tensor is_near = (position >= -1) & (position <= side.length);
  return {where(is_near, clip(position, 0, side.length - 1), -2), sample < count, maximum(count, 1)};
}

Samples whole_pixels(const Side& side, const Tensor& boxes) {
  const Tensor span = maximum(side.end(boxes) - side.start(boxes) + 1, 1);
  const Tensor number = side.bin_numbers(boxes.dtype());
  const Tensor first = clip(side.per_bin(number * span, false) + side.start(boxes), 0, side.length);
  const Tensor count =
      clip(side.per_bin((number + 1) * span, true) + side.start(boxes), 0, side.length) - first;
  const Tensor sample = side.sample_numbers(count);
  return {first + sample, sample < count, count};
}

/// The image of each box, with its range checked.
Tensor image_numbers(const Tensor& x, const Tensor& boxes, const Tensor& images) {
  require_rank(x, 4, 4, "an input");
  require_rank(boxes, 2, 2, "boxes");
  require_equal(boxes.size(1), 4, "a box must have 4 coordinates");
  require_equal(images.type().elements(), boxes.size(0), "each box needs an image");
  return on_axis(checked_positions(images, x.size(0), NegativeIndex::out_of_range), 0);
}

/// Zero for a bin with no samples.
Tensor largest_in_bins(const Tensor& values, const Tensor& are_used) {
  return where(any(are_used, {3, 4}), amax(where(are_used, values, -INFINITY), {3, 4}), 0);
}

}  // namespace

Tensor roi_align(const Operand& x, const Operand& boxes, const Operand& images, Dim height, Dim width,
                 const RoiAlignOptions& options) {
  const Tensor image = image_numbers(x, boxes, images);
  const Images source(x);
  const Tensor scaled = boxes.as(source.dtype()) * options.scale - (options.aligned ? 0.5 : 0);
  const Samples down = aligned_samples({0, x.size(2), height}, scaled, options);
  const Samples across = aligned_samples({1, x.size(3), width}, scaled, options);
  const Tensors terms = source.around(image, down.positions, across.positions);
  const Tensor are_used = unsqueeze(down.are_used & across.are_used, {-1});
  const Tensor bins =
      options.takes_max
          ? largest_in_bins(maximum(maximum(terms[0], terms[1]), maximum(terms[2], terms[3])), are_used)
          : sum(where(are_used, total(terms) * unsqueeze(1 / (down.count * across.count), {-1}), 0), {3, 4});
  return narrowed(moveaxis(bins, -1, 1), x);
}

Tensor roi_pool(const Operand& x, const Operand& boxes, const Operand& images, Dim height, Dim width,
                double scale) {
  const Tensor image = image_numbers(x, boxes, images);
  const Images source(x);
  const Tensor scaled = boxes.as(source.dtype()) * scale,
               rounded = copysign(floor(abs(scaled) + 0.5), scaled);
  const Samples down = whole_pixels({0, x.size(2), height}, rounded);
  const Samples across = whole_pixels({1, x.size(3), width}, rounded);
  const Tensor bins = largest_in_bins(source.at(image, down.positions, across.positions),
                                      unsqueeze(down.are_used & across.are_used, {-1}));
  return narrowed(moveaxis(bins, -1, 1), x);
}

Tensor deform_conv(const Operand& x, const Operand& weight, const Operand& offsets,
                   const OptionalTensor& bias, const OptionalTensor& mask, const WindowOptions& options,
                   int64_t groups) {
  require_rank(x, 4, 4, "an input");
  require_rank(offsets, 4, 4, "offsets");
  const Window window = window_of(filter_size(x, weight), {1, 1}, options);
  // Samples have the axes [batch, row, column, offset group, tap's row, tap's column].
  const Tensor moves =
      permute(unflatten(offsets, 1, {-1, weight.size(2), weight.size(3), 2}), {0, 5, 6, 1, 2, 3, 4});
  const Dim batch = x.size(0), offset_groups = moves.size(3);
  require_equal(offsets.size(0), batch, "the batches must match");
  const Images source(flatten(unflatten(x, 1, {offset_groups, -1}), 0, 1));
  const auto positions = [&](int64_t axis) {
    const Dim padded = x.size(2 + axis) + window.pad_before[axis] + window.pad_after[axis];
    const Dim count = floor_div(padded - extent(window, axis), window.strides[axis]) + 1;
    require_equal(offsets.size(2 + axis), count, "each result needs its offsets");
    const Tensor corners =
        along_axis(arange(count) * window.strides[axis] - window.pad_before[axis], 1 + axis, 6);
    const Tensor within = along_axis(arange(window.size[axis]) * window.dilations[axis], 4 + axis, 6);
    return cast(select(moves, -1, axis), source.dtype()) + (corners + within);
  };
  const Tensor image = reshape(arange(batch * offset_groups), {batch, 1, 1, offset_groups, 1, 1});
  const Tensor down = positions(0);
  Tensor samples = total(source.around(image, down, positions(1)));
  if (mask) samples = samples * reshape(moveaxis(*mask, 1, -1), with_size(moves.shape(), -1, 1));

  // What is left is a convolution of size 1, whose channels are those of `x` at every tap.
  const Tensor by_group = unflatten(flatten(moveaxis(samples, 3, 5), 5), 5, {groups, -1});
  const Tensor columns = moveaxis(flatten(moveaxis(by_group, 5, 3), 3), -1, 1);
  const Tensor filter = unsqueeze(flatten(moveaxis(weight, 1, -1), 1), {2, 3});
  return narrowed(conv(columns, filter, bias, {}, groups), x);
}

}  // namespace kiln::ops
