// Ops that read images of [batch, channels, height, width] at places that a tensor gives.
#pragma once

#include "kiln/capture/ops/windows.h"

namespace kiln::ops {

struct RoiAlignOptions {
  /// From the boxes' coordinates to the image's.
  double scale = 1;
  /// The samples along each side of a bin; by default the bin's size, rounded up.
  int64_t samples = 0;
  /// Whether coordinates count from a pixel's edge. If not, boxes also grow to at least one pixel.
  bool aligned = false;
  /// Takes the largest weighted pixel of any sample in place of the mean, as ONNX does.
  bool takes_max = false;
};

/// These cut each box (x1, y1, x2, y2) of the image that `images` names into bins, and give
/// [boxes, channels, height, width].
///@{
Tensor roi_align(const Operand& x, const Operand& boxes, const Operand& images, Dim height, Dim width,
                 const RoiAlignOptions& options = {});
Tensor roi_pool(const Operand& x, const Operand& boxes, const Operand& images, Dim height, Dim width,
                double scale = 1);
///@}

/// `conv` whose taps are moved by `offsets` of [batch, offset groups * taps * 2, result's height, result's
/// width], down and then across, and weighted by `mask`, which has one channel for each two of those.
Tensor deform_conv(const Operand& x, const Operand& weight, const Operand& offsets,
                   const OptionalTensor& bias = {}, const OptionalTensor& mask = {},
                   const WindowOptions& options = {}, int64_t groups = 1);

}  // namespace kiln::ops
