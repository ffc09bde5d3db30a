// Python's floats in an export's formulas. The run computes them in f64, step by step as Python does, since
// no exact fraction rounds alike: int(10 * 0.7) is 7, but int(90 * 0.7) is 62.
#pragma once

#include <cmath>

#include "kiln/capture/tensor.h"

namespace kiln::torch {

struct Real {
  static Real of(double number);
  static Real of(Dim size);

  Tensor value;
  /// They give a late size its limit, and so its buffers their room.
  double least = -INFINITY;
  double most = INFINITY;
};

/// Functions go by the names that sympy and Python give them.
bool is_real_function(std::string_view name, size_t operands);
Real apply_real_function(std::string_view name, const std::vector<Real>& operands);

/// Whether a function makes an integer of a float.
bool is_rounding(std::string_view name);
Dim round_real(std::string_view name, const Real& x);

}  // namespace kiln::torch
