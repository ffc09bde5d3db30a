#include "kiln/ir/primitives/fourier.h"

#include <algorithm>
#include <numbers>
#include <numeric>

namespace kiln {
namespace {

using Signal = std::vector<std::complex<double>>;

/// Stockham's algorithm. Before each stage, position `j * rest + k` holds frequency `j` of the points that
/// lie `rest` apart from `k` on.
Signal transformed(Signal signal, const Signal& roots) {
  const int64_t length = std::ssize(signal);
  Signal next(length);
  int64_t done = 1;
  for (const Ints radices = *Fourier::radices_of(length); const int64_t radix : radices) {
    const int64_t rest = length / done / radix;
    for (int64_t frequency = 0; frequency < done * radix; ++frequency)
      for (int64_t k = 0; k < rest; ++k) {
        std::complex<double> sum = signal[frequency % done * radix * rest + k];
        for (int64_t q = 1; q < radix; ++q)
          sum += signal[(frequency % done * radix + q) * rest + k] * roots[frequency * q * rest % length];
        next[frequency * rest + k] = sum;
      }
    std::swap(signal, next);
    done *= radix;
  }
  return signal;
}

}  // namespace

std::optional<Ints> Fourier::radices_of(int64_t length) {
  if (length < 1 || length > longest) return std::nullopt;
  Ints radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= largest_radix; ++radix)
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  // With an even radix last, the highest frequency is only sums and differences, and so is real where it must
  // be.
  std::ranges::reverse(radices);
  return length == 1 ? std::optional(radices) : std::nullopt;
}

std::complex<double> Fourier::root_of_unity(int64_t step, int64_t period) const {
  step %= period;
  const auto root = std::polar(
      1.0, (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(step) / static_cast<double>(period));
  return 4 * step % period == 0 ? std::complex(std::round(root.real()), std::round(root.imag())) : root;
}

TensorType Fourier::infer(Inference& in) const {
  in.expect_operands(1);
  const TensorType& signals = in[0];
  if ((signals.dtype != DType::f32 && signals.dtype != DType::f64) || signals.rank() < 2 ||
      (signals.shape.back() != 1 && signals.shape.back() != 2))
    fail("expected f32 or f64 [..., length, parts], with 1 or 2 parts");
  const Dim length = signals.shape[signals.rank() - 2];
  if (!length.is_constant() || !radices_of(length.constant()))
    fail("expected a length of up to {} with no prime factor above {}, got {}", longest, largest_radix,
         length);
  return {signals.dtype, joined(part(signals.shape, 0, -2),
                                {signals.shape.back() == 1 ? floor_div(length, 2) + 1 : length, 2})};
}

Array Fourier::evaluate(const Evaluation& in) const {
  Array result = in.new_result();
  const int64_t length = part(in[0].shape(), -2).front(), parts = in[0].shape().back();
  const double divisor = inverse ? static_cast<double>(length) : 1;
  Signal roots(length), signal(length);
  for (int64_t i = 0; i < length; ++i) roots[i] = root_of_unity(i, length);
  std::vector<double> given(length * parts), wanted(2 * part(result.shape(), -2).front());
  for (int64_t row = 0; row < in[0].size() / std::ssize(given); ++row) {
    in[0].read<double>(row * std::ssize(given), given);
    for (int64_t i = 0; i < length; ++i) signal[i] = {given[i * parts], parts == 2 ? given[2 * i + 1] : 0};
    const Signal spectrum = transformed(signal, roots);
    for (size_t i = 0; i < wanted.size(); ++i)
      wanted[i] = (i % 2 == 0 ? spectrum[i / 2].real() : spectrum[i / 2].imag()) / divisor;
    result.write<double>(row * std::ssize(wanted), wanted);
  }
  return result;
}

Arithmetic Fourier::arithmetic(const Types& in, const TensorType& /*out*/) const {
  const Ints radices = *radices_of(part(in[0].shape, -2).front().constant());
  return {.operations =
              product(part(in[0].shape, 0, -1)) * (2 * std::reduce(radices.begin(), radices.end()) + 8)};
}

}  // namespace kiln
