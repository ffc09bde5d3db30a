#pragma once

#include <complex>

#include "kiln/ir/op.h"

namespace kiln {

/// The discrete Fourier transform, from [batch..., length, parts] to [batch..., frequencies, 2]. The input
/// has two parts, the real and the imaginary one, or only the first. Of a real input it gives only the
/// `length / 2 + 1` frequencies from which the others follow.
struct Fourier {
  static constexpr int64_t longest = 4096, largest_radix = 13;

  bool inverse = false;  // which also divides by the length

  static std::string_view name() { return "fourier"; }
  static constexpr OpKind kind = OpKind::packing_anchor;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"inverse", &inverse}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const;

  /// The stages in which it computes that length; nothing if it does not take it.
  static std::optional<Ints> radices_of(int64_t length);
  /// `exp(-2 pi i step / period)`, or its conjugate for the inverse. Whole quarter turns are exact.
  std::complex<double> root_of_unity(int64_t step, int64_t period) const;
};

}  // namespace kiln
