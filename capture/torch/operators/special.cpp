// Special functions. They work in f64, where plain series are accurate enough.

#include <cmath>
#include <numbers>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

using std::numbers::inv_sqrtpi, std::numbers::pi;

/// `1 - erf(x)` cancels for a large `x`, where Laplace's continued fraction converges quickly.
struct Tail {
  double start;
  int terms;
};
Tail tail_for(DType result) { return result == DType::f64 ? Tail{2, 60} : Tail{4, 10}; }

Tensor erf_slope(const Tensor& x) { return ops::exp(-x * x) * (2 * inv_sqrtpi); }

/// `erfc(x) * exp(x * x)`, from the tail's start on.
Tensor scaled_tail(const Tensor& x, Tail tail) {
  Tensor fraction = x;
  for (int k = tail.terms; k > 0; --k) fraction = x + (k / 2.0) / fraction;
  return inv_sqrtpi / fraction;
}

Tensor erfc(const Tensor& x, DType result) {
  const Tail tail = tail_for(result);
  const Tensor y = ops::where(x < tail.start, 1 - ops::erf(x), ops::exp(-x * x) * scaled_tail(x, tail));
  return ops::with_slope(y, x, [&] { return -erf_slope(x); });
}

Tensor erfcx(const Tensor& x, DType result) {
  const Tail tail = tail_for(result);
  const Tensor y = ops::where(x < tail.start, (1 - ops::erf(x)) * ops::exp(x * x), scaled_tail(x, tail));
  return ops::with_slope(y, x, [&] { return 2 * (x * y - inv_sqrtpi); });
}

/// The logarithm of the normal distribution's integral up to `x`.
Tensor log_ndtr(const Tensor& x, DType result) {
  const Tensor t = x / std::numbers::sqrt2, scaled = erfcx(-t, result);
  const Tensor y = ops::where(x < -1, ops::log(scaled / 2) - t * t, ops::log1p(-erfc(t, result) / 2));
  return ops::with_slope(y, x, [&] { return std::numbers::sqrt2 * inv_sqrtpi / scaled; });
}

/// Winitzki's estimate has two or three digits right, and each of Halley's steps about triples them.
Tensor erfinv(const Tensor& x, DType result) {
  constexpr double shape = 0.147;
  const Tensor target = ops::abs(x), logarithm = ops::log1p(-target) + ops::log1p(target);
  const Tensor centre = 2 / (pi * shape) + logarithm / 2;
  Tensor y = ops::sqrt(ops::maximum(ops::sqrt(centre * centre - logarithm / shape) - centre, 0));
  y = ops::where(target < 0.01, target / (2 * inv_sqrtpi), y);
  for (int step = 0; step < (result == DType::f64 ? 3 : 2); ++step) {
    const Tensor miss = ops::where(target < 0.5, ops::erf(y) - target, (1 - target) - erfc(y, result));
    y = y - miss / (erf_slope(y) + y * miss);
  }
  const Tensor signed_y = ops::copysign(ops::where(target == 1, INFINITY, y), x);
  return ops::with_slope(signed_y, x, [&] { return 1 / erf_slope(signed_y); });
}

template <Tensor (*function)(const Tensor&, DType)>
Results in_f64(Call& call) {
  return function(ops::cast(call.self(), DType::f64), call.dtype());
}

}  // namespace

Tensor bessel_i0(const Tensor& x) {
  // With these, the power series and the asymptotic one both reach the precision of f64.
  constexpr double crossover = 20;
  constexpr int power_terms = 36, asymptotic_terms = 24;
  const Tensor is_near = ops::abs(x) < crossover;
  const Tensor near = ops::square(ops::where(is_near, x, 0)) / 4,
               far = ops::where(is_near, crossover, ops::abs(x));
  const Tensor step = 0.125 / far;
  Tensor power = ops::ones_like(x), asymptotic = power;
  for (int k = power_terms; k > 0; --k) power = 1 + power * near * (1.0 / (k * k));
  for (int k = asymptotic_terms; k > 0; --k)
    asymptotic = 1 + asymptotic * step * ((2.0 * k - 1) * (2 * k - 1) / k);
  return ops::where(is_near, power, ops::exp(far) * ops::rsqrt(far * (2 * pi)) * asymptotic);
}

Operators special_operators() {
  return {
      {"erfc special_erfc", in_f64<erfc>},
      {"special_erfcx", in_f64<erfcx>},
      {"special_log_ndtr", in_f64<log_ndtr>},
      {"erfinv special_erfinv", in_f64<erfinv>},
      {"i0 special_i0 special_modified_bessel_i0",
       [](Call& call) -> Results { return bessel_i0(ops::cast(call.self(), DType::f64)); }},
  };
}

}  // namespace kiln::torch
