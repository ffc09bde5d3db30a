#include "kiln/capture/ops/sampling.h"

#include <cmath>
#include <numbers>

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/indexing.h"
#include "kiln/capture/ops/linalg.h"
#include "kiln/capture/ops/math.h"
#include "kiln/capture/ops/nearby.h"
#include "kiln/capture/ops/reductions.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"

namespace kiln::ops {
namespace {

using Alignment = ResizeOptions::Alignment;
using Rounding = ResizeOptions::Rounding;

int radius_of(Interpolation mode) {
  return mode == Interpolation::lanczos ? 3 : mode == Interpolation::cubic ? 2 : 1;
}

Tensor sinc(const Tensor& x) {
  const Tensor angle = x * std::numbers::pi;
  return where(x == 0, 1, sin(angle) / angle);
}

/// A triangle, a windowed sinc, or Keys' cubic with the slope `a` at 1.
Tensor filter_weight(const Tensor& offset, Interpolation mode, double a) {
  const Tensor d = abs(offset);
  if (mode == Interpolation::linear) return maximum(1 - d, 0);
  if (mode == Interpolation::lanczos) return where(d < 3, sinc(d) * sinc(d / 3), 0);
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, where(d < 2, a * (d - 1) * square(d - 2), 0));
}

Tensor is_inside(const Tensor& position, Dim length) { return (position >= 0) & (position < length); }

Tensor clamped_index(const Tensor& position, Dim length) {
  return clip(cast(position, DType::i64), 0, length - 1);
}

Tensor rounded(const Tensor& position, Rounding rounding, const Tensor& shrinks) {
  if (rounding == Rounding::up_if_shrinking) return where(shrinks, ceil(position), floor(position));
  if (rounding == Rounding::half_down) return ceil(position - 0.5);
  if (rounding == Rounding::half_up) return floor(position + 0.5);
  return rounding == Rounding::down ? floor(position) : ceil(position);
}

/// Whether taking the nearest element just repeats each, under a whole scale.
bool repeats_elements(const ResizeOptions& options) {
  if (options.alignment == Alignment::origin)
    return options.rounding == Rounding::down || options.rounding == Rounding::up_if_shrinking;
  return options.alignment == Alignment::centres &&
         (options.rounding == Rounding::half_down || options.rounding == Rounding::half_up);
}

Tensor source_positions(Dim length, Dim size, const ResizeOptions& options) {
  const Tensor i = cast(arange(size), DType::f64);
  if (options.crop) {
    const Tensor ends = cast(*options.crop, DType::f64), first = select(ends, 0, 0),
                 span = select(ends, 0, 1) - first;
    return where(full({}, size) > 1, i * span * (length - 1) / max(size - 1, 1), span * (length - 1) / 2) +
           first * (length - 1);
  }
  const auto unscaled = [&](const Tensor& t) {
    // Multiplying first keeps whole and half positions exact.
    if (!options.scale && !options.late_scale) return t * length / size;
    const Tensor position = options.scale ? t / *options.scale : t / cast(*options.late_scale, DType::f64);
    // A scale is an f32 that stands for a fraction: 1 / 0.33333334 means element 3, not 2.9999999.
    return options.mode == Interpolation::nearest ? cast(cast(position, DType::f32), DType::f64) : position;
  };
  const auto middle = [](Dim count) { return full({}, count, DType::f64) / 2; };
  if (options.alignment == Alignment::corners) return i * (length - 1) / max(size - 1, 1);
  if (options.alignment == Alignment::origin) return unscaled(i);
  if (options.alignment == Alignment::centres) return unscaled(i + 0.5) - 0.5;
  if (options.alignment == Alignment::pytorch) return (unscaled(i + 0.5) - 0.5) * min(size - 1, 1);
  return unscaled(i + 0.5 - middle(size)) + middle(length) - 0.5;
}

/// Under a whole scale or its inverse, the line that taps keep to if they `reach` so far from their
/// positions.
Ints line_of_taps(Dim length, Dim size, int64_t reach, const ResizeOptions& options) {
  const auto whole_ratio = [](Dim larger, Dim smaller) {
    const Dim ratio = floor_div(larger, smaller);
    return ratio.is_constant() && ratio * smaller == larger ? ratio.constant() : 0;
  };
  const int64_t up = whole_ratio(size, length), down = whole_ratio(length, size);
  if (options.crop || options.late_scale || up + down == 0) return {};
  const double scale = up > 0 ? static_cast<double>(up) : 1 / static_cast<double>(down);
  if (options.scale.value_or(scale) != scale) return {};
  return {std::max<int64_t>(up, 1), std::max<int64_t>(down, 1), -reach,
          std::max<int64_t>(down, 1) - 1 + reach};
}

struct Tap {
  Tensor index;
  Tensor weight;
  Tensor is_inside;
};

std::vector<Tap> grid_taps(const Tensor& coordinate, Dim length, Interpolation mode, GridPadding padding,
                           bool align_corners) {
  const Dim span = align_corners ? length - 1 : length;
  const double low = align_corners ? 0 : -0.5;
  const auto padded = [&](const Tensor& position) {
    if (padding == GridPadding::zeros) return position;
    if (padding == GridPadding::border) return clip(position, 0, length - 1);
    return clip(span - abs((position - low) % max(2 * span, 1) - span) + low, 0, length - 1);
  };
  const auto tap = [&](const Tensor& at, const Tensor& weight) {
    return Tap{clamped_index(at, length), weight, is_inside(at, length)};
  };
  const Tensor exact = (coordinate + 1) * span / 2 + low;
  // A cubic filter pads each tap; the others pad the point itself.
  const Tensor point = mode == Interpolation::cubic ? exact : padded(exact), before = floor(point);
  if (mode == Interpolation::nearest) return {tap(round(point), ones_like(point))};
  // Unlike the triangle of `filter_weight`, these have a slope at whole positions.
  if (mode == Interpolation::linear)
    return {tap(before, before + 1 - point), tap(before + 1, point - before)};
  std::vector<Tap> taps;
  for (const int offset : {-1, 0, 1, 2})
    taps.push_back(tap(padded(before + offset),
                       filter_weight(before + offset - point, mode, ResizeOptions().cubic_coefficient)));
  return taps;
}

}  // namespace

Tensor resize(const Operand& x, int64_t axis, Dim size, const ResizeOptions& options) {
  axis = axis_index(axis, x.rank());
  const Dim length = x.size(axis), factor = floor_div(size, length);
  const bool is_multiple = !options.crop && !options.late_scale && factor.is_constant() &&
                           factor * length == size &&
                           options.scale.value_or(factor.constant()) == factor.constant();
  if (is_multiple && factor == 1) return x;
  const bool is_nearest = options.mode == Interpolation::nearest;
  if (is_multiple && is_nearest && repeats_elements(options)) return repeat_interleave(x, factor, axis);

  const Tensor sources = source_positions(length, size, options);
  const auto bounded = [&](const Tensor& y) {
    if (!options.crop) return y;
    const Tensor is_within = along_axis((sources >= 0) & (sources <= length - 1), axis, x.rank());
    return where(is_within, y, cast(options.outside, y.dtype()));
  };
  if (is_nearest)
    return bounded(
        take_nearby(x, clamped_index(rounded(sources, options.rounding, full({}, size) < length), length),
                    axis, line_of_taps(length, size, 1, options)));

  if (options.antialias && options.late_scale) refuse("antialiasing needs a fixed scale");
  double squeeze_by = 1;
  if (options.antialias)
    squeeze_by = std::min(
        1.0, options.scale ? *options.scale : static_cast<double>(size.constant()) / length.constant());
  const int64_t reach = size == 0 ? 1 : std::ceil(radius_of(options.mode) / squeeze_by);
  // Two taps on the last element would only round it.
  const bool has_two_taps = options.mode == Interpolation::linear && reach == 1;
  const Tensor centres = has_two_taps ? clip(sources, 0, length - 1) : sources;
  const Tensor taps = floor(centres) + unsqueeze(arange(1 - reach, reach + 1), {1});
  Tensor weights = filter_weight((taps - centres) * squeeze_by, options.mode, options.cubic_coefficient);
  if (options.exclude_outside) weights = where(is_inside(taps, length), weights, 0);
  const Tensor wide = widened(x), indices = clamped_index(taps, length);
  weights = cast(weights / sum(weights, 0), wide.dtype());
  const auto weight_of = [&](int64_t tap) {
    // Rounded apart, the two might not add up to 1, and a mask of ones would not stay one.
    return has_two_taps && tap == 0 ? 1 - select(weights, 0, 1) : select(weights, 0, tap);
  };

  const auto weighted = [&](const Tensor& at, const Tensor& weight) {
    const Tensor aligned = reshape(weight, joined(weight.shape(), Shape(x.rank() - axis - 1, 1)));
    const Tensor terms =
        take_nearby(wide, at, axis, at.rank() == 1 ? line_of_taps(length, size, reach, options) : Ints{}) *
        aligned;
    // A stretched filter has more taps here than it covers, and a NaN under the others must not count.
    return options.antialias ? where(aligned == 0, 0, terms) : terms;
  };
  // A tap that is written out takes nodes of its own, and the number of taps grows with the scale.
  constexpr int64_t most_written_out = 64;
  if (2 * reach > most_written_out) return narrowed(bounded(sum(weighted(indices, weights), axis)), x);
  const auto term = [&](int64_t tap) { return weighted(select(indices, 0, tap), weight_of(tap)); };
  Tensor total = term(0);
  for (int64_t tap = 1; tap < 2 * reach; ++tap) total = total + term(tap);
  return narrowed(bounded(total), x);
}

Tensor interpolate(const Operand& x, const Shape& sizes, const ResizeOptions& options) {
  require_rank(x, std::ssize(sizes), unbounded, "an input");
  Tensor result = options.mode == Interpolation::nearest ? Tensor(x) : widened(x);
  for (int64_t axis = -std::ssize(sizes); axis < 0; ++axis)
    result = resize(result, axis, sizes.end()[axis], options);
  return options.mode == Interpolation::nearest ? result : narrowed(result, x);
}

Tensor grid_sample(const Operand& x, const Operand& grid, Interpolation mode, GridPadding padding,
                   bool align_corners) {
  require_rank(x, 3, unbounded, "an input");
  if (mode == Interpolation::lanczos) refuse("a grid cannot be sampled with Lanczos' filter");
  require_rank(grid, x.rank(), x.rank(), "a grid");
  require_equal(grid.size(-1), x.rank() - 2, "the grid must have a coordinate for each spatial axis");
  const Tensor points = unsqueeze(flatten(widened(grid), 1, -2), {1});
  std::vector<Tap> taps{{zeros({}, DType::i64), ones({}, points.dtype()), ones({}, DType::boolean)}};
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    std::vector<Tap> combined;
    for (const Tap& inner :
         grid_taps(select(points, -1, x.rank() - 1 - axis), x.size(axis), mode, padding, align_corners))
      for (const Tap& outer : taps)
        combined.push_back({outer.index * x.size(axis) + inner.index, outer.weight * inner.weight,
                            outer.is_inside & inner.is_inside});
    taps = std::move(combined);
  }
  const Tensor planes = flatten(widened(x), 2);
  const Shape flat = with_size(planes.shape(), 2, points.size(2));
  Tensor total = zeros(flat, planes.dtype());
  for (const Tap& tap : taps)
    total = total + where(tap.is_inside, gather(planes, broadcast_to(tap.index, flat), 2), 0) *
                        where(tap.is_inside, tap.weight, 0);
  return unflatten(narrowed(total, x), 2, part(grid.shape(), 1, -1));
}

Tensor affine_grid(const Operand& matrices, const Shape& sizes, bool align_corners) {
  require_rank(matrices, 3, 3, "matrices");
  const Tensor wide = widened(matrices);
  Tensors coordinates{ones(sizes, wide.dtype())};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim size = sizes[axis];
    const Tensor line =
        cast(2 * arange(size) - (size - 1), wide.dtype()) / (align_corners ? max(size - 1, 1) : size);
    coordinates.insert(coordinates.begin(), broadcast_to(along_axis(line, axis, std::ssize(sizes)), sizes));
  }
  const Tensor points = flatten(stack(coordinates, -1), 0, -2);
  return unflatten(narrowed(matmul(points, transpose(wide)), matrices), 1, sizes);
}

}  // namespace kiln::ops
