#include "kiln/capture/ops/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/indexing.h"
#include "kiln/capture/ops/linalg.h"
#include "kiln/capture/ops/math.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/ir/primitives/fourier.h"

namespace kiln::ops {
namespace {

/// A length that the primitive does not take is a matmul up to this, and beyond it is split or padded.
constexpr int64_t longest_direct = 512;
/// The primitive's lanes lie across signals, so fewer than these are better split too.
constexpr int64_t fewest_signals = 4;

struct Complex {
  Tensor re, im;

  template <class Function>
  Complex map(const Function& function) const {
    return {function(re), function(im)};
  }
  Complex conjugate() const { return {re, -im}; }
  Complex operator*(const Complex& z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
};

/// `exp(-2 pi i steps / period)`. Whole quarter turns come out exactly.
Complex roots_of_unity(const Tensor& steps, int64_t period, DType dtype) {
  const Tensor within = steps % period, angle = cast(within, DType::f64) * (-2 * std::numbers::pi / period);
  const Tensor is_quarter = 4 * within % period == 0;
  return Complex{cos(angle), sin(angle)}.map(
      [&](const Tensor& exact) { return cast(where(is_quarter, round(exact), exact), dtype); });
}

Complex parts_of(const Tensor& pairs) { return {select(pairs, -1, 0), select(pairs, -1, 1)}; }
Tensor pairs_of(const Complex& z) { return stack({z.re, z.im}, -1); }

/// What a transform takes and gives.
struct Kind {
  bool is_inverse = false;
  bool is_real = false;  // Its input has one part, and only the first half of its output is wanted.
};

int64_t outputs_of(int64_t radix, bool is_halved) { return is_halved ? radix / 2 + 1 : radix; }

/// From [..., length, parts] to [..., frequencies, 2], as one product.
Tensor transform_directly(const Tensor& x, int64_t length, Kind kind) {
  Complex roots =
      roots_of_unity(outer(arange(length), arange(outputs_of(length, kind.is_real))), length, x.dtype());
  if (kind.is_inverse) roots = roots.conjugate().map([&](const Tensor& t) { return t / length; });
  const Tensor matrix = flatten(stack({pairs_of(roots), pairs_of({-roots.im, roots.re})}, 1), -2);
  return unflatten(matmul(flatten(x, -2), flatten(narrow(matrix, 1, 0, x.size(-1)), 0, 1)), -1,
                   {matrix.size(-1).constant() / 2, 2});
}

int64_t fixed_length(const Tensor& x, int64_t axis) {
  const Dim length = x.size(axis);
  if (!length.is_constant() || length == 0)
    refuse("a transform needs a fixed, positive length, got {}", length);
  return length.constant();
}

/// The divisor nearest below the square root.
int64_t balanced_factor(int64_t length) {
  auto factor = static_cast<int64_t>(std::sqrt(length));
  while (length % factor != 0) --factor;
  return factor;
}

Tensor transform(const Tensor& x, Kind kind);
Complex transform(const Complex& x) { return parts_of(transform(pairs_of(x), {})); }

/// Bluestein's algorithm: a convolution with a chirp, through transforms of a length that splits well.
Complex transform_by_chirp(const Complex& x, int64_t length) {
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
  const Tensor distance = minimum(arange(padded), padded - arange(padded));
  const Complex chirp = roots_of_unity(square(distance), 2 * length, x.re.dtype());
  const auto shortened = [&](const Tensor& t) { return narrow(t, -1, 0, length); };
  const auto lengthened = [&](const Tensor& t) {
    return pad(t, Shape(t.rank()), with_size(Shape(t.rank()), -1, padded - length), 0);
  };
  const Complex spectrum =
      transform((x * chirp.map(shortened)).map(lengthened)) * transform(chirp.conjugate());
  const Complex convolved = transform(spectrum.conjugate()).conjugate();
  return (convolved * chirp).map([&](const Tensor& t) { return shortened(t) / padded; });
}

/// Cooley and Tukey's split, along the last axis.
Complex transform_by_splitting(const Complex& x, int64_t length) {
  const int64_t rows = balanced_factor(length), columns = length / rows;
  if (rows == 1) return transform_by_chirp(x, length);
  const auto transposed = [](const Tensor& t) { return transpose(t); };
  const Complex grid = x.map([&](const Tensor& t) { return unflatten(t, -1, {rows, columns}); });
  const Complex twiddles = roots_of_unity(outer(arange(columns), arange(rows)), length, x.re.dtype());
  return transform((transform(grid.map(transposed)) * twiddles).map(transposed)).map([](const Tensor& t) {
    return flatten(transpose(t), -2);
  });
}

/// From [..., length, parts] to [..., frequencies, 2].
Tensor transform(const Tensor& x, Kind kind) {
  const int64_t length = fixed_length(x, -2);
  const bool is_short = length <= longest_direct;
  if (Fourier::radices_of(length) &&
      (is_short || !provably_at_most(product(part(x.shape(), 0, -2)), fewest_signals - 1)))
    return emit(Fourier{kind.is_inverse}, {x});
  if (is_short) return transform_directly(x, length, kind);
  const Complex z = kind.is_real ? Complex{select(x, -1, 0), zeros_like(select(x, -1, 0))} : parts_of(x);
  return kind.is_inverse
             ? pairs_of(transform_by_splitting(z.conjugate(), length).conjugate()) / length
             : narrow(pairs_of(transform_by_splitting(z, length)), -2, 0, outputs_of(length, kind.is_real));
}

/// `axis` of a complex tensor, as a number that also holds for its parts.
int64_t signal_axis(const Tensor& x, int64_t axis) {
  require_equal(x.size(-1), 2, "a complex tensor's last axis must have size 2");
  if (axis_index(axis, x.rank()) == x.rank() - 1) refuse("the last axis holds the parts, not the signal");
  return axis_index(axis, x.rank());
}

Tensor transform_along(const Tensor& x, int64_t axis, Kind kind) {
  return moveaxis(transform(moveaxis(widened(x), axis, -2), kind), -2, axis);
}

}  // namespace

Tensor fft(const Operand& x, int64_t axis) {
  return narrowed(transform_along(x, signal_axis(x, axis), {}), x);
}

Tensor ifft(const Operand& x, int64_t axis) {
  return narrowed(transform_along(x, signal_axis(x, axis), {.is_inverse = true}), x);
}

Tensor rfft(const Operand& x, int64_t axis) {
  return narrowed(transform_along(unsqueeze(x, {-1}), axis_index(axis, x.rank()), {.is_real = true}), x);
}

Tensor irfft(const Operand& x, int64_t length, int64_t axis) {
  axis = signal_axis(x, axis);
  require_equal(x.size(axis), length / 2 + 1, "there must be length / 2 + 1 frequencies");
  // The missing frequencies are the conjugates of the given ones, in reverse.
  const Tensor frequency = arange(length), mirrored = minimum(frequency, length - frequency);
  const Complex whole = parts_of(take(moveaxis(widened(x), axis, -2), mirrored, -2));
  const Tensor spectrum = pairs_of({whole.re, where(frequency == mirrored, whole.im, -whole.im)});
  return narrowed(moveaxis(parts_of(transform(spectrum, {.is_inverse = true})).re, -1, axis), x);
}

Tensor stft(const Operand& x, const Operand& window, Dim step) {
  require_rank(window, 1, 1, "a window");
  return narrowed(rfft(unfold(widened(x), -1, window.size(0), step) * window), x);
}

}  // namespace kiln::ops
