// Discrete Fourier transforms of any fixed length. A complex tensor has a last axis of size 2, for the real
// and imaginary parts. `axis` counts that axis too. The inverse transforms divide by the length.
#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

/// These take and give complex tensors.
///@{
Tensor fft(const Operand& x, int64_t axis = -2);
Tensor ifft(const Operand& x, int64_t axis = -2);
///@}

/// The first `length / 2 + 1` frequencies of a real tensor.
Tensor rfft(const Operand& x, int64_t axis = -1);
/// The real tensor of `length` whose `rfft` is `x`.
Tensor irfft(const Operand& x, int64_t length, int64_t axis = -2);
/// The `rfft` of the windowed frames that start every `step` along the last axis, as
/// [..., frames, frequencies, 2].
Tensor stft(const Operand& x, const Operand& window, Dim step);

}  // namespace kiln::ops
