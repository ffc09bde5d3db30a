// Convolution and pooling, channels last.
#include "kiln/ir/primitives/windows.h"

#include <numeric>

#include "kiln/capture/autodiff/rules.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/scatter.h"

namespace kiln::autodiff {
namespace {

using namespace ops;

/// Beyond this, one wider convolution takes the place of a kernel for each phase of the strides.
constexpr int64_t most_phases = 8;

Shape on_all_axes(const Shape& spatial) { return joined(joined({0}, spatial), {0}); }

Tensor padded(const Tensor& x, const Window& window, const Operand& value) {
  return pad(x, on_all_axes(window.pad_before), on_all_axes(window.pad_after), value);
}

Tensor unpadded(const Tensor& x, const Window& window, const Shape& shape) {
  return emit(Slice{on_all_axes(window.pad_before), Ints(x.rank(), 1), shape}, {x});
}

/// The windows of a padded input, as [batch, positions..., taps..., channels].
IndexMap windows_of(const Shape& input, const Window& window, const Shape& result) {
  const Shape strides = IndexMap::dense(input).strides;
  IndexMap map{joined(joined(part(result, 0, -1), to_shape(window.size)), {input.back()}), {strides[0]}, 0};
  for (const Ints& steps : {window.strides, window.dilations})
    for (size_t axis = 0; axis < window.rank(); ++axis)
      map.strides.push_back(strides[axis + 1] * steps[axis]);
  map.strides.push_back(strides.back());
  return map;
}

Tensor filter_gradient(const Conv& conv, const Tensor& x, const Tensor& dy, const Shape& filter) {
  const Tensor input = padded(x, conv.window, 0);
  const Tensor windows = emit(View{windows_of(input.shape(), conv.window, dy.shape())}, {input});
  const Ints positions = first_axes(dy.rank() - 1);
  if (conv.is_depthwise(filter))
    return sum(windows * unsqueeze(dy, part(first_axes(windows.rank() - 1), dy.rank() - 1)), positions);

  const Dim pixels = product(pick(dy.shape(), positions)), taps = product(conv.window.size);
  const Dim groups = conv.groups, inputs = filter[conv.window.rank()],
            outputs = floor_div(filter.back(), groups);
  if (groups == 1) {
    const Tensor patches = reshape(windows, {pixels, taps * inputs}),
                 by_pixel = reshape(dy, {pixels, outputs});
    // A filter is stored with its outputs first. For a large one, that order is worth packing the patches.
    if (provably_at_most(pixels, 4 * outputs))
      return transpose(emit(Matmul{}, {transpose(by_pixel), patches}));
    return emit(Matmul{}, {transpose(patches), by_pixel});
  }
  const Tensor rows = flatten(permute(reshape(windows, {pixels, taps, groups, inputs}), {2, 1, 3, 0}), 1, 2);
  return transpose(emit(Matmul{}, {rows, transpose(reshape(dy, {pixels, groups, outputs}), 0, 1)}), 0, 1);
}

/// The input positions that are equal modulo the strides are reached by the same taps. Their gradient is
/// therefore a plain convolution with those taps, reversed. Nothing if no tap reaches this phase.
OptionalTensor phase_gradient(const Conv& conv, const Tensor& filter, const Tensor& dy, const Ints& phase,
                              const Shape& shape) {
  const Window& window = conv.window;
  Slice taps{Shape(filter.rank()), Ints(filter.rank(), 1), filter.shape()};
  Conv plain{{{}, Ints(window.rank(), 1), {}, {}, {}}, conv.groups};
  Shape cut_before, cut_after;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis], dilation = window.dilations[axis];
    const int64_t common = std::gcd(stride, dilation), spacing = stride / common;
    const auto lead = [&](int64_t tap) { return window.pad_before[axis] + phase[axis] - tap * dilation; };
    int64_t last = window.size[axis] - 1;
    while (stride > 1 && last >= 0 && lead(last).constant() % stride != 0) --last;
    if (last < 0) return std::nullopt;
    const int64_t count = last / spacing + 1;
    taps.starts[axis] = last;
    taps.steps[axis] = -spacing;
    taps.shape[axis] = count;
    const Dim before = -floor_div(lead(last), stride);
    const Dim after = shape[axis + 1] + (count - 1) * (dilation / common) - before - dy.shape()[axis + 1];
    plain.window.size.push_back(count);
    plain.window.dilations.push_back(dilation / common);
    plain.window.pad_before.push_back(max(before, 0));
    plain.window.pad_after.push_back(max(after, 0));
    cut_before.push_back(min(before, 0));
    cut_after.push_back(min(after, 0));
  }
  const Tensor by_group = unflatten(emit(taps, {filter}), -1, {conv.groups, -1});
  const Tensor reversed = flatten(transpose(by_group, -3, -1), -2);
  for (size_t axis = 0; axis < window.rank(); ++axis)
    if (provably_at_most(dy.shape()[axis + 1] + cut_before[axis] + cut_after[axis], 0)) return std::nullopt;
  return spelled_as(emit(plain, {pad(dy, on_all_axes(cut_before), on_all_axes(cut_after), 0), reversed}),
                    shape);
}

Tensor input_gradient_at_once(const Conv& conv, const Shape& shape, const Tensor& filter, const Tensor& dy) {
  const Window& window = conv.window;
  WindowOptions options{window.strides, window.pad_before, {}, window.dilations};
  for (size_t axis = 0; axis < window.rank(); ++axis)
    options.padding_after.push_back((dy.shape()[axis + 1] - 1) * window.strides[axis] +
                                    (window.size[axis] - 1) * window.dilations[axis] + 1 -
                                    window.pad_before[axis] - shape[axis + 1]);
  const Tensor weight = moveaxis(moveaxis(filter, -2, 0), -1, 0);
  return moveaxis(conv_transpose(moveaxis(dy, -1, 1), weight, {}, options, conv.groups), 1, -1);
}

Tensor input_gradient(const Conv& conv, const Tensor& x, const Tensor& filter, const Tensor& dy) {
  const Window& window = conv.window;
  const int64_t phases = product(window.strides);
  if (phases > most_phases || (phases > 1 && !is_static(window.pad_before)))
    return input_gradient_at_once(conv, x.shape(), filter, dy);
  std::vector<std::pair<IndexMap, Tensor>> pieces;
  Ints phase(window.rank());
  do {
    Shape shape = x.shape();
    for (size_t axis = 0; axis < window.rank(); ++axis)
      shape[axis + 1] = ceil_div(shape[axis + 1] - phase[axis], window.strides[axis]);
    const OptionalTensor piece =
        product(shape) == 0 ? std::nullopt : phase_gradient(conv, filter, dy, phase, shape);
    if (piece && phases == 1) return *piece;
    const Ints steps = joined(joined<int64_t>({1}, window.strides), {1});
    if (piece)
      pieces.emplace_back(IndexMap::dense(x.shape()).sliced(on_all_axes(to_shape(phase)), steps, shape),
                          *piece);
  } while (next_index(phase, window.strides));
  Tensor dx = std::ssize(pieces) == phases ? emit(Empty{x.dtype(), x.shape()}) : zeros_like(x);
  for (const auto& [map, piece] : pieces) dx = emit(Update{map}, {dx, piece});
  return dx;
}

/// The first extreme of each window gets all of its gradient.
Tensor to_extremes(const Tensor& input, const IndexMap& map, const Ints& taps, const Tensor& y,
                   const Tensor& dy) {
  // Offsets count pixels within an image.
  const Dim pixel = input.size(-1), pixels = product(part(input.shape(), 1, -1));
  Iota corner{part(y.shape(), 1, -1), {}, 0}, offset{pick(map.shape, taps), {}, 0};
  for (const int64_t axis : taps) {
    corner.strides.push_back(floor_div(map.strides[axis - std::ssize(taps)], pixel));
    offset.strides.push_back(floor_div(map.strides[axis], pixel));
  }
  const DType narrow = provably_at_most(pixels, INT32_MAX) ? DType::i32 : DType::i64;
  const Tensor windows = emit(View{map}, {input}), offsets = unsqueeze(cast(emit(offset), narrow), {-1});
  const Tensor first = amin(where((windows == unsqueeze(y, taps)) | isnan(windows), offsets, pixels), taps);
  IndexMap corners = IndexMap::dense(y.shape());
  corners.strides = joined(joined({map.strides[0]}, Shape(taps.size())), {map.strides.back()});
  return emit(Scatter{.map = corners,
                      .stride = pixel,
                      .limit = pixels,
                      .wraps = false,
                      .combines = true,
                      .in_range = true},
              {zeros_like(input), cast(first, DType::i64) + unsqueeze(emit(corner), {-1}), dy});
}

}  // namespace

template <>
void pull_back(const Conv& conv, Step& step) {
  if (step.wants(0)) step.give(0, input_gradient(conv, step[0], step[1], step.gradient()));
  if (step.wants(1)) step.give(1, filter_gradient(conv, step[0], step.gradient(), step[1].shape()));
}

template <>
void pull_back(const Pool& op, Step& step) {
  const auto& [reduction, window] = op;
  const Tensor x = step[0], y = step.result(), dy = step.gradient();
  const Tensor input = padded(x, window, constant(identity_of(reduction, x.dtype())));
  const IndexMap map = windows_of(input.shape(), window, y.shape());
  const Ints taps = part(first_axes(std::ssize(map.shape) - 1), y.rank() - 1);
  if (reduction == Reduction::min || reduction == Reduction::max)
    return step.give(0, unpadded(to_extremes(input, map, taps, y, dy), window, x.shape()));

  const Tensor each =
      through_reduction({reduction, taps}, emit(View{map}, {input}), unsqueeze(y, taps), unsqueeze(dy, taps));
  // Windows that overlap are added a tap at a time, for which the taps must come last.
  const Ints order = joined(other_axes(taps, each.rank()), taps);
  const bool overlaps = window.size != window.strides;
  const Tensor total = overlaps ? added_through(map.transposed(order), permute(each, order), {}, input.type())
                                : added_through(map, each, {}, input.type());
  step.give(0, unpadded(total, window, x.shape()));
}

}  // namespace kiln::autodiff
