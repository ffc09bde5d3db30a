#include "kiln/capture/ops/math.h"

#include <cmath>
#include <numbers>

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/gradients.h"
#include "kiln/capture/ops/shape.h"

namespace kiln::ops {
namespace {

using std::numbers::ln10, std::numbers::ln2, std::numbers::pi;

/// From here on, `x * x + 1` rounds to `x * x`.
constexpr double dwarfs_one = 1e9;

/// Turning by pi/4 leaves at most tan(pi/8), where the Taylor series is short.
Tensor atan_up_to_one(const Tensor& x) {
  const Tensor turns = x > std::tan(pi / 8), z = where(turns, (x - 1) / (x + 1), x), squared = z * z;
  const int terms = x.dtype() == DType::f64 ? 20 : 9;
  Tensor series = full_like(z, 1.0 / (2 * terms - 1));
  for (int n = terms - 2; n >= 0; --n) series = 1.0 / (2 * n + 1) - squared * series;
  const Tensor angle = z * series;
  return where(turns, angle + pi / 4, angle);
}

/// `sqrt(1 - x * x)`, without cancellation near 1.
Tensor other_leg(const Tensor& x) { return sqrt((1 - x) * (1 + x)); }

/// `exp(x) / 2`, which stays finite a little longer than `exp(x)`.
Tensor half_exp(const Tensor& x) {
  const Tensor root = exp(x * 0.5);
  return root * 0.5 * root;
}

/// Exact at the powers of the base, since models round logarithms to choose levels and buckets.
Tensor log_in_base(const Tensor& x, double log_of_base) {
  const Tensor v = cast(x, DType::f64), y = log(v) / log_of_base, whole = round(y);
  const Tensor exact = where(abs(y - whole) < abs(whole) * 0x1p-51, whole, y);
  return cast(with_slope(exact, v, [&] { return 1 / (v * log_of_base); }), float_type(x.dtype()));
}

/// Both operands of a function of two floats, in the type that it is computed in and at their common shape.
struct Pair {
  Pair(const Operand& a, const Operand& b)
      : dtype(float_type(common_type({a, b}))),
        x(broadcast_to(widened(a.as(dtype)), broadcast_shapes(a.shape(), b.shape()))),
        y(broadcast_to(widened(b.as(dtype)), x.shape())) {}

  /// As `with_slope`, for both partial derivatives.
  Tensor finish(const Tensor& result, const std::function<Tensors()>& slopes) const {
    const auto rule = [&](const Tensors& gradients) -> Tensors {
      const Tensors partial = slopes();
      return {gradients[0] * partial[0], gradients[0] * partial[1]};
    };
    return cast(with_gradient({result}, {x, y}, rule)[0], dtype);
  }

  DType dtype;
  Tensor x, y;
};

}  // namespace

Tensor sqrt(const Operand& x) { return float_function(Fn::sqrt, x); }
Tensor rsqrt(const Operand& x) { return narrowed(1 / sqrt(widened(x)), x); }
Tensor exp(const Operand& x) { return float_function(Fn::exp, x); }
Tensor log(const Operand& x) { return float_function(Fn::log, x); }
Tensor erf(const Operand& x) { return float_function(Fn::erf, x); }
Tensor sin(const Operand& x) { return float_function(Fn::sin, x); }
Tensor cos(const Operand& x) { return float_function(Fn::cos, x); }
Tensor tanh(const Operand& x) { return float_function(Fn::tanh, x); }

Tensor exp2(const Operand& x) { return pow(2.0, x); }
Tensor log2(const Operand& x) { return log_in_base(x, ln2); }
Tensor log10(const Operand& x) { return log_in_base(x, ln10); }

Tensor expm1(const Operand& x) {
  const Tensor v = widened(x), t = tanh(v * 0.5);
  return narrowed(with_slope(where(abs(v) < 0.5, 2 * t / (1 - t), exp(v) - 1), v, [&] { return exp(v); }), x);
}

Tensor log1p(const Operand& x) {
  // The quotient makes up for what was rounded away in `u`.
  const Tensor v = widened(x), u = v + 1;
  const Tensor y = where((u == 1) | (u == INFINITY), v, log(u) * (v / (u - 1)));
  return narrowed(with_slope(y, v, [&] { return 1 / u; }), x);
}

Tensor tan(const Operand& x) {
  const Tensor v = widened(x);
  return narrowed(sin(v) / cos(v), x);
}

Tensor asin(const Operand& x) {
  const Tensor v = widened(x), leg = other_leg(v);
  return narrowed(with_slope(atan2(v, leg), v, [&] { return 1 / leg; }), x);
}

Tensor acos(const Operand& x) {
  const Tensor v = widened(x), leg = other_leg(v);
  return narrowed(with_slope(atan2(leg, v), v, [&] { return -1 / leg; }), x);
}

Tensor atan(const Operand& x) { return atan2(x, 1); }

Tensor atan2(const Operand& y, const Operand& x) {
  const Pair pair(y, x);
  const Tensor &rise = pair.x, &run = pair.y;
  const Tensor a = abs(rise), b = abs(run);
  const Tensor slope = where(a == b, cast(a != 0, a.dtype()), minimum(a, b) / maximum(a, b));
  const Tensor octant = atan_up_to_one(slope), quadrant = where(a > b, pi / 2 - octant, octant);
  return pair.finish(copysign(where(signbit(run), pi - quadrant, quadrant), rise), [&]() -> Tensors {
    const Tensor squares = rise * rise + run * run, scale = where(squares == 0, 0, 1 / squares);
    return {run * scale, -rise * scale};
  });
}

Tensor sinh(const Operand& x) {
  const Tensor v = widened(x), size = abs(v), e = expm1(size);
  const Tensor y = copysign(where(size < 20, (e + e / (e + 1)) * 0.5, half_exp(size)), v);
  return narrowed(with_slope(y, v, [&] { return cosh(v); }), x);
}

Tensor cosh(const Operand& x) {
  const Tensor half = half_exp(abs(widened(x)));
  return narrowed(half + 0.25 / half, x);
}

Tensor asinh(const Operand& x) {
  const Tensor v = widened(x), size = abs(v), squared = v * v;
  const Tensor moderate = log1p(size + squared / (1 + sqrt(1 + squared)));
  const Tensor y = copysign(where(size < dwarfs_one, moderate, log(size) + ln2), v);
  return narrowed(with_slope(y, v, [&] { return rsqrt(squared + 1); }), x);
}

Tensor acosh(const Operand& x) {
  const Tensor v = widened(x), excess = v - 1;
  const Tensor root = sqrt(excess) * sqrt(v + 1),
               y = where(v < dwarfs_one, log1p(excess + root), log(v) + ln2);
  return narrowed(with_slope(y, v, [&] { return 1 / root; }), x);
}

Tensor atanh(const Operand& x) {
  const Tensor v = widened(x);
  return narrowed((log1p(v) - log1p(-v)) * 0.5, x);
}

Tensor hypot(const Operand& a, const Operand& b) {
  const Pair pair(a, b);
  const Tensor x = abs(pair.x), y = abs(pair.y), longer = maximum(x, y);
  // A power of two keeps the squares in range and rounds nothing, so the legs 5 and 12 give exactly 13.
  const double far = x.dtype() == DType::f64 ? 0x1p400 : 0x1p50,
               step = x.dtype() == DType::f64 ? 0x1p600 : 0x1p90;
  const Tensor scale = where(longer > far, 1 / step, where(longer < 1 / far, step, ones_like(longer)));
  const Tensor length = sqrt(square(x * scale) + square(y * scale)) / scale;
  return pair.finish(where(isinf(x) | isinf(y), INFINITY, length), [&]() -> Tensors {
    const Tensor divisor = where(length == 0, 1, length);
    return {pair.x / divisor, pair.y / divisor};
  });
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  const Pair pair(a, b);
  const Tensor lead = where(pair.x == pair.y, 0, pair.x - pair.y);
  return pair.finish(maximum(pair.x, pair.y) + log1p(exp(-abs(lead))), [&]() -> Tensors {
    return {float_function(Fn::sigmoid, lead), float_function(Fn::sigmoid, -lead)};
  });
}

}  // namespace kiln::ops
