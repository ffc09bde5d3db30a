#include <algorithm>
#include <cmath>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

using Alignment = ResizeOptions::Alignment;
using Rounding = ResizeOptions::Rounding;

Interpolation interpolation(std::string_view mode) {
  if (mode == "nearest") return Interpolation::nearest;
  return mode.ends_with("cubic") ? Interpolation::cubic : Interpolation::linear;
}

Dim scaled_late(Dim length, const Tensor& scale, Dim limit = unbounded) {
  return to_size(cast(full({}, length, DType::f32) * cast(scale, DType::f32), DType::i64), limit);
}

/// `floor(length * scale)`.
Dim scaled(Dim length, double scale) {
  if (!(scale > 0 && scale < 0x1p31)) fail("expected a positive scale, got {}", scale);
  const auto in_1024ths = static_cast<int64_t>(scale * 1024);
  if (in_1024ths == scale * 1024) return floor_div(length * in_1024ths, 1024);
  // Exporters mean the product as f32 rounds it: 10 * 0.7f is 7.
  if (length.is_constant()) return static_cast<int64_t>(static_cast<float>(length.constant() * scale));
  return scaled_late(length, full({}, scale), length * static_cast<int64_t>(std::ceil(scale)));
}

struct Target {
  Dim size;
  std::optional<double> scale;
  OptionalTensor late_scale;
};

std::vector<Target> scaled_targets(const Shape& lengths, const std::vector<double>& scales) {
  if (scales.size() != lengths.size()) fail("expected {} scales, got {}", lengths.size(), scales.size());
  std::vector<Target> targets(lengths.size());
  for (size_t i = 0; i < lengths.size(); ++i) targets[i] = {scaled(lengths[i], scales[i]), scales[i]};
  return targets;
}

/// For scales in an input, which older exporters compute from the sizes that they want.
std::vector<Target> scaled_targets(Call& node, const Shape& lengths, size_t input) {
  if (!node.is_late(input)) return scaled_targets(lengths, node.numbers(input));
  const Tensors scales = node.elements(input);
  if (scales.size() != lengths.size()) fail("expected {} scales, got {}", lengths.size(), scales.size());
  std::vector<Target> targets;
  for (size_t i = 0; i < lengths.size(); ++i) {
    const auto known = known_array(scales[i]);
    const bool is_one = known_dims(cast(floor(scales[i]), DType::i64)) == Shape{1} &&
                        known_dims(cast(ceil(scales[i]), DType::i64)) == Shape{1};
    if (known || is_one)
      targets.push_back(scaled_targets({lengths[i]}, known ? known->values<double>() : std::vector{1.0})[0]);
    else
      targets.push_back({.size = scaled_late(lengths[i], scales[i]), .late_scale = scales[i]});
  }
  return targets;
}

std::vector<Target> sized_targets(const Shape& lengths, const Shape& sizes, std::string_view policy) {
  if (sizes.size() != lengths.size()) fail("expected {} sizes, got {}", lengths.size(), sizes.size());
  std::vector<Target> targets;
  for (const Dim size : sizes) targets.push_back({size});
  if (policy == "stretch") return targets;
  std::vector<double> ratios(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i)
    ratios[i] = static_cast<double>(sizes[i].constant()) / lengths[i].constant();
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double scale = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
    targets[i] = {std::llround(scale * lengths[i].constant()), scale};
  }
  return targets;
}

Results resized(const Tensor& x, const Ints& axes, const std::vector<Target>& targets, ResizeOptions options,
                const OptionalTensor& region = {}) {
  Tensor y = options.mode == Interpolation::nearest ? x : widened(x);
  for (size_t i = 0; i < axes.size(); ++i) {
    options.scale = targets[i].scale;
    options.late_scale = targets[i].late_scale;
    if (region) options.crop = select(reshape(*region, {2, axes.size()}), 1, i);
    y = resize(y, axes[i], targets[i].size, options);
  }
  return cast(is_float(x.dtype()) ? y : round(y), x.dtype());
}

Results upsample(Call& node) {
  const Tensor x = node[0];
  std::vector<Target> targets;
  if (node.opset() >= 9)
    targets = scaled_targets(node, x.shape(), 1);
  else if (node.opset() >= 7)
    targets = scaled_targets(x.shape(), node.required<std::vector<double>>("scales"));
  else
    targets = scaled_targets(
        x.shape(), {1, 1, node.required<double>("height_scale"), node.required<double>("width_scale")});
  const Interpolation mode = interpolation(node.choice("mode", {"nearest", "linear", "bilinear"}));
  return resized(x, first_axes(x.rank()), targets, {mode, Alignment::origin, Rounding::up_if_shrinking});
}

/// TensorFlow's positions lie half an element beyond the centres.
Rounding rounding_of_centres(const ResizeOptions& options) {
  if (options.mode == Interpolation::nearest && options.rounding == Rounding::down) return Rounding::half_up;
  if (options.mode == Interpolation::nearest && options.rounding == Rounding::half_down) return Rounding::up;
  fail("tf_half_pixel_for_nn is supported for the mode 'nearest', with 'floor' or 'round_prefer_floor'");
}

Results resize_axes(Call& node) {
  if (node.opset() < 11) return upsample(node);
  const Tensor x = node[0];
  const Ints axes = axis_indices(node.ints("axes", first_axes(x.rank())), x.rank());
  const std::string_view policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const std::string_view mapping =
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric",
                   "tf_crop_and_resize", "tf_half_pixel_for_nn"});
  const std::string_view rounding =
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  const bool crops = mapping == "tf_crop_and_resize";
  if (!crops) node.ignore(1);

  ResizeOptions options{
      .mode = interpolation(node.choice("mode", {"nearest", "linear", "cubic"})),
      .rounding = rounding == "round_prefer_floor" ? Rounding::half_down : Rounding::half_up,
      .antialias = node.flag("antialias"),
      .exclude_outside = node.flag("exclude_outside"),
      .cubic_coefficient = node.number("cubic_coeff_a", -0.75),
      .outside = node.number("extrapolation_value", 0)};
  if (rounding == "floor") options.rounding = Rounding::down;
  if (rounding == "ceil") options.rounding = Rounding::up;
  if (mapping == "pytorch_half_pixel") options.alignment = Alignment::pytorch;
  if (mapping == "half_pixel_symmetric") options.alignment = Alignment::symmetric;
  if (mapping == "align_corners") options.alignment = Alignment::corners;
  if (mapping == "asymmetric") options.alignment = Alignment::origin;
  if (mapping == "tf_half_pixel_for_nn") options.rounding = rounding_of_centres(options);

  const auto is_given = [&](size_t input) { return node.has(input) && node[input].type().elements() != 0; };
  if (is_given(2) == is_given(3)) fail("expected either scales or sizes");
  const Shape lengths = pick(x.shape(), axes);
  const auto targets =
      is_given(3) ? sized_targets(lengths, node.dims(3), policy) : scaled_targets(node, lengths, 2);
  if (crops && is_given(2)) fail("tf_crop_and_resize with scales is not supported");
  return resized(x, axes, targets, options, crops ? OptionalTensor(node[1]) : std::nullopt);
}

Results sample_grid(Call& node) {
  using enum GridPadding;
  const std::string_view mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const Tensor y = grid_sample(node[0], node[1], interpolation(mode),
                               padding == "zeros"    ? zeros
                               : padding == "border" ? border
                                                     : reflection,
                               node.flag("align_corners"));
  return cast(y, node[0].dtype());
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid",
       [](Call& node) -> Results {
         return affine_grid(node[0], part(node.dims(1), 2), node.flag("align_corners"));
       }},
      {"GridSample", sample_grid},
      {"Resize", resize_axes},
      {"Upsample", upsample},
      {"com.microsoft.GridSample", sample_grid},
  };
}

}  // namespace kiln::onnx
