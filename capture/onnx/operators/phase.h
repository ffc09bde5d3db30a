// PyTorch's older exporter writes atan2(y, x) as Where(x < 0, ..., Atan(y / x)), which is wrong where y is 0:
// it gives -pi for pi, and NaN at the origin. A spectrum always has such bins. ONNX Runtime gets away with it
// unless the frame's length is a power of two, because its transform then leaves a little noise in y. Kiln's
// is exact.
#pragma once

#include "kiln/capture/onnx/call.h"

namespace kiln::onnx {

/// The result of a Where, with PyTorch's values on the real axis if it is the phase of such a spectrum.
Tensor with_phase_mended(Call& node, const Tensor& chosen);

}  // namespace kiln::onnx
