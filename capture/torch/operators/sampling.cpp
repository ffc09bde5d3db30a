#include <array>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

using ops::Interpolation;
using Alignment = ops::ResizeOptions::Alignment;

/// Resamples each spatial axis in turn with `resample(x, axis, size, scale)`.
template <class Resample>
Tensor upsampled(Call& call, const Resample& resample) {
  call.skip({"output_size"});
  std::vector<std::optional<double>> scales;
  for (const double scale : call.reals("scale_factors")) scales.emplace_back(scale);
  Tensor x = call.self();
  ops::require_rank(x, 3, 5, "an input");
  const std::array names{"scales_d", "scales_h", x.rank() == 3 ? "scales" : "scales_w"};
  for (int64_t axis = 2 + std::ssize(scales); axis < x.rank(); ++axis) {
    const char* name = names[axis + 3 - x.rank()];
    scales.push_back(call.has(name) ? std::optional(call.real(name)) : std::nullopt);
  }
  for (int64_t axis = 2; axis < x.rank(); ++axis)
    x = resample(x, axis, call.shape().at(axis), scales[axis - 2]);
  return x;
}

/// Up to this whole factor, PyTorch's inexact arithmetic repeats each element as often as the next.
constexpr int64_t largest_even_factor = 40;
/// Images whose result's height and width add up to no more take the kernel for channels last.
constexpr int64_t small_image = 128;

/// PyTorch has two kernels for nearest interpolation, which now and then choose different neighbours.
Tensor takes_channels_last_kernel(Call& call) {
  const IndexMap layout = call.self_layout();
  const Shape result = call.shape();
  const int64_t rank = std::ssize(result);
  const Ints channels_last = joined(joined<int64_t>({0}, part(first_axes(rank), 2)), {1});
  IndexMap moved = layout.transposed(channels_last);
  moved.offset = 0;
  const Tensor has_many_channels = Operand(rank > 3 && moved.is_dense() ? result[1] : 0) > 3;
  return rank == 4 ? has_many_channels | (Operand(result[2] + result[3]) <= small_image) : has_many_channels;
}

/// The arithmetic is in `dtype`, as PyTorch's is: an exact one would now and then choose a neighbour.
Tensor nearest_sources(Dim length, Dim size, std::optional<double> scale, DType dtype, bool is_exact,
                       bool is_channels_last_kernel) {
  const auto rounded = [](const Tensor& x, DType to) { return ops::cast(ops::cast(x, to), DType::f64); };
  const Tensor step =
      rounded(scale ? Operand(1 / *scale).as(DType::f64) : Operand(length).as(dtype) / size, dtype);
  const Tensor i = ops::cast(ops::arange(size), DType::f64);
  const Tensor position = !is_exact                 ? i * step
                          : is_channels_last_kernel ? (i + 0.5) * step
                                                    : rounded((i + 0.5) * step - 0.5, dtype) + 0.5;
  return ops::minimum(ops::cast(ops::cast(position, DType::f32), DType::i64), length - 1);
}

template <bool IsExact>
Results nearest(Call& call) {
  return upsampled(call, [&](const Tensor& x, int64_t axis, Dim size, std::optional<double> scale) {
    const Dim length = x.size(axis), factor = floor_div(size, length);
    if (factor.is_constant() && factor * length == size && factor.constant() <= largest_even_factor &&
        scale.value_or(factor.constant()) == factor.constant())
      return ops::repeat_interleave(x, factor, axis);
    const DType wide = x.dtype() == DType::f64 ? DType::f64 : DType::f32;
    const Tensor general = nearest_sources(length, size, scale, wide, IsExact, false);
    Tensor special = nearest_sources(length, size, scale, DType::f32, IsExact, true);
    // This kernel overlooks the scale where the size stays the same or doubles.
    if (!IsExact)
      special = ops::where(Operand(size) == length, ops::arange(size),
                           ops::where(Operand(size) == 2 * length, ops::arange(size) >> 1, special));
    const std::optional<Array> differs = ops::known_array(ops::any(general != special));
    const bool is_small = x.rank() == 4 && provably_at_most(call.shape()[2] + call.shape()[3], small_image);
    if (differs && differs->values<int64_t>()[0] != 0 && x.rank() > 3 && !is_small &&
        !provably_at_most(x.size(1), 3))
      call.depend_on_layout();
    return ops::take(x, ops::where(takes_channels_last_kernel(call), special, general), axis);
  });
}

template <Interpolation Mode, bool Antialias>
Results interpolate(Call& call) {
  const bool aligns_corners = call.flag("align_corners");
  if (!is_float(call.dtype())) call.refuse("for integers");
  return upsampled(call, [&](const Tensor& x, int64_t axis, Dim size, std::optional<double> scale) {
    if (scale && size == x.size(axis) && (Antialias || Mode == Interpolation::linear)) return x;
    // With antialiasing, aligned corners change only the scale.
    if (Antialias && aligns_corners) {
      const Dim length = x.size(axis);
      if (!size.is_constant() || !length.is_constant() || size == 1 || length == 1)
        call.refuse("with align_corners=True, unless the sizes are fixed and above 1");
      scale = (size.constant() - 1.0) / (length.constant() - 1.0);
    }
    const bool corners_meet = aligns_corners && !Antialias;
    return ops::resize(x, axis, size,
                       {.mode = Mode,
                        .alignment = corners_meet ? Alignment::corners : Alignment::centres,
                        .scale = corners_meet ? std::nullopt : scale,
                        .antialias = Antialias,
                        .exclude_outside = Antialias,
                        .cubic_coefficient = Antialias ? -0.5 : -0.75});
  });
}

/// OpenCV's INTER_AREA: the mean of what each result covers. Unless both axes shrink, it takes only two taps.
Results interpolate_by_area(Call& call) {
  constexpr double least_share = 1e-3;
  if (!is_float(call.dtype())) call.refuse("for integers");
  const auto step_of = [](Dim length, Dim size, std::optional<double> scale) {
    return scale ? Operand(1 / *scale).as(DType::f64) : Operand(length).as(DType::f64) / size;
  };
  Tensor shrinks = Operand(true);
  upsampled(call, [&](const Tensor& x, int64_t axis, Dim size, std::optional<double> scale) {
    shrinks = shrinks & (step_of(x.size(axis), size, scale) >= 1);
    return x;
  });
  return upsampled(call, [&](const Tensor& x, int64_t axis, Dim size, std::optional<double> scale) {
    const Dim length = x.size(axis);
    const Tensor step = step_of(length, size, scale), taps = ops::arange(ceil_div(length, size) + 1);
    const Tensor place = ops::unsqueeze(ops::cast(ops::arange(size), DType::f64), {1});
    const Tensor start = place * step, end = ops::minimum(start + step, length),
                 source = ops::floor(start) + taps;
    const Tensor covered = ops::minimum(source + 1, end) - ops::maximum(source, start);
    const Tensor beyond = ops::maximum(place + 1 - (ops::floor(start) + 1) / step, 0),
                 second = beyond - ops::floor(beyond);
    const Tensor weights = ops::where(shrinks, ops::where(covered > least_share, covered, 0) / (end - start),
                                      ops::where(taps == 0, 1 - second, ops::where(taps == 1, second, 0)));
    const Tensor values = ops::take(ops::moveaxis(ops::widened(x), axis, -1),
                                    ops::minimum(ops::cast(source, DType::i64), length - 1), -1);
    const Tensor shares = ops::where(weights == 0, 0, values * ops::cast(weights, values.dtype()));
    return ops::moveaxis(ops::sum(shares, -1), -1, axis);
  });
}

Results grid_sample(Call& call) {
  constexpr std::array modes{Interpolation::linear, Interpolation::nearest, Interpolation::cubic};
  constexpr std::array paddings{ops::GridPadding::zeros, ops::GridPadding::border,
                                ops::GridPadding::reflection};
  const uint64_t mode = call.integer("interpolation_mode"), padding = call.integer("padding_mode");
  if (mode >= modes.size() || padding >= paddings.size()) call.refuse("with these modes");
  return ops::grid_sample(call.self(), call.tensor("grid"), modes[mode], paddings[padding],
                          call.flag("align_corners"));
}

Results affine_grid(Call& call) {
  return ops::affine_grid(call.self(), part(call.dims("size"), 2), call.flag("align_corners"));
}

}  // namespace

Operators sampling_operators() {
  return {
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", nearest<false>},
      {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", nearest<true>},
      {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d",
       interpolate<Interpolation::linear, false>},
      {"upsample_bicubic2d", interpolate<Interpolation::cubic, false>},
      {"_upsample_bilinear2d_aa", interpolate<Interpolation::linear, true>},
      {"_upsample_bicubic2d_aa", interpolate<Interpolation::cubic, true>},
      {"_upsample_lanczos2d_aa", interpolate<Interpolation::lanczos, true>},
      {"_upsample_inter_area2d", interpolate_by_area},
      {"grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample},
      {"affine_grid_generator", affine_grid},
  };
}

}  // namespace kiln::torch
