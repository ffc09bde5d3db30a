// Ops that read a tensor between its elements.
#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

/// Lanczos' filter has three lobes.
enum class Interpolation : uint8_t { nearest, linear, cubic, lanczos };

struct ResizeOptions {
  /// Where the result's elements lie in the input.
  enum class Alignment : uint8_t {
    centres,    // the axes' outer edges meet
    pytorch,    // the same, but a lone result is the first element
    corners,    // their first and their last elements meet
    origin,     // their first elements meet
    symmetric,  // their middles meet; differs from `centres` only under a given `scale`
  };
  enum class Rounding : uint8_t { down, up, half_down, half_up, up_if_shrinking };

  Interpolation mode = Interpolation::nearest;
  Alignment alignment = Alignment::centres;
  /// How `nearest` chooses.
  Rounding rounding = Rounding::half_up;
  /// By default the new size over the old.
  std::optional<double> scale;
  /// Widens the filter when shrinking, for which the scale must be fixed.
  bool antialias = false;
  /// Leaves out taps beyond the ends, instead of repeating the ends.
  bool exclude_outside = false;
  double cubic_coefficient = -0.75;
  /// In place of `alignment`: where the first and last results lie, as two shares of the input's span. Those
  /// that fall outside it take the value `outside`.
  OptionalTensor crop;
  double outside = 0;
  /// In place of `scale`, a scalar that the run computes.
  OptionalTensor late_scale;
};

/// Resamples one axis to `size` elements.
Tensor resize(const Operand& x, int64_t axis, Dim size, const ResizeOptions& options = {});
/// Resamples each of the last axes in turn, to give them these sizes.
Tensor interpolate(const Operand& x, const Shape& sizes, const ResizeOptions& options = {});

enum class GridPadding : uint8_t { zeros, border, reflection };

/// Samples [batch, channels, spatial...] at a grid of [batch, positions..., coordinates]. The
/// coordinates run from -1 to 1, and the first is that of the last spatial axis.
Tensor grid_sample(const Operand& x, const Operand& grid, Interpolation mode = Interpolation::linear,
                   GridPadding padding = GridPadding::zeros, bool align_corners = false);
/// The grid of these spatial sizes, mapped by each of the matrices [batch, rank, rank + 1].
Tensor affine_grid(const Operand& matrices, const Shape& sizes, bool align_corners = false);

}  // namespace kiln::ops
