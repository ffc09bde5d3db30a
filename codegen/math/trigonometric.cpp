#include <cmath>
#include <numbers>

#include "kiln/codegen/emit/control.h"
#include "kiln/codegen/math/double_double.h"
#include "kiln/codegen/math/functions.h"
#include "kiln/codegen/math/polynomial.h"

namespace kiln::emit {
namespace {

constexpr std::string_view inverse_pi_hex_digits =
    "517cc1b727220a94fe13abe8fa9a6ee06db14acc9e21c820ff28b1d5ef5de2b0db92371d2126e9700324977504e8c90e7f0e"
    "f58e5894d39f74411afa975da24274ce38135a2fbf209cc8eb1cc1a99cfa4e422fc5defc941d8ffc4bffef02cc07f79788c5"
    "ad05368fb69b3f6793e584dba7a31fb34f2ff516ba93dd63f5f2f8bd9e839cfbc529497535fdafd88fc6ae842b0198237e3d";

/// The digits of 1 / pi in base 2^24, as fractions. With their weights the last ones would underflow.
std::vector<double> inverse_pi_pieces() {
  std::vector<double> pieces;
  for (size_t first = 0; first < inverse_pi_hex_digits.size(); first += 6) {
    const std::string digits(inverse_pi_hex_digits.substr(first, 6));
    pieces.push_back(std::ldexp(std::stoi(digits, nullptr, 16), -24));
  }
  return pieces;
}

/// sin(pi * t), for t from -1/2 to 1/2.
Expr sine_of_half_turns(Expr t, int degree) {
  const auto ratio = [](long double z) {
    return std::sin(std::numbers::pi_v<long double> * std::sqrt(z)) / std::sqrt(z);
  };
  return t * polynomial(t * t, fit_polynomial(ratio, 0, 0.25, degree));
}

/// sin(x + pi * shift). The argument is reduced in f64, one exact product at a time, so that even a
/// huge one keeps its precision; the loop ends once the pieces of 1 / pi no longer matter.
Expr sine_of_any_size(Expr argument, double shift) {
  const Expr x = convert(argument, DType::f64);
  const Expr x_high = DoubleDouble::first_half(x);
  std::vector<Var> parts;
  for (const Expr part : by_precision(argument, Exprs{x}, Exprs{x_high, x - x_high}))
    parts.emplace_back(part);
  const std::vector<double> pieces = inverse_pi_pieces();
  const Pointer table = Pointer::to_table(pieces);

  const Var turns(filled(DType::f64, x.lanes(), shift)), sign(filled(DType::f64, x.lanes(), 1));
  const Var error(filled(DType::f64, x.lanes(), 0)), next(0);
  const double negligible = by_precision(argument, 0x1p-56, 0x1p-110);
  loop_while(
      [&] { return (next.get() < std::ssize(pieces)) & any(abs(parts[0]) > lesser(abs(x), 1) * negligible); },
      [&] {
        for (const Var& part : parts) {
          const Expr product = part * (table + next).load();
          part.set(part * 0x1p-24);
          const Expr addend = product - round_even(product * 0.5) * 2, before = turns, sum = before + addend;
          const Expr taken = sum - before, whole = round_even(sum);
          error.set(error + ((before - (sum - taken)) + (addend - taken)));
          turns.set(sum - whole);
          sign.set(select(equal(abs(whole), 1), -sign.get(), sign));
        }
        next.set(next + 1);
      });

  const Expr sine = sine_of_half_turns((turns + error) * sign, by_precision(argument, 5, 9));
  // A NaN takes the way of the tiny arguments, since the loop may not have run for it.
  return convert(select(abs(x) >= 0x1p-27, sine, shift == 0 ? x : 1 - x * x * 0.5), argument.dtype());
}

/// The same for an f32 below `largest_ordinary`, where two pieces of 1 / pi are enough.
Expr sine_of_ordinary_size(Expr argument, double shift) {
  // The first has 29 digits, so that its product with an f32 is exact.
  constexpr double inverse_pi = 0x1.45f306ep-2, rest = -0x1.b1bbead603d8bp-33;
  // Beside this number, an f64 has no fraction, and its last bit tells whether the whole part is odd.
  constexpr double shifter = 0x1.8p52;
  const Expr x = convert(argument, DType::f64), product = x * inverse_pi, shifted = product + shift + shifter;
  const Expr turns = multiply_add(x, rest, product - ((shifted - shifter) - shift));
  const Expr signed_turns =
      reinterpret(reinterpret(turns, DType::u64) ^ (reinterpret(shifted, DType::u64) << 63), DType::f64);
  const Expr sine = sine_of_half_turns(convert(signed_turns, DType::f32), 4);
  return select(abs(argument) >= 0x1p-12, greater(lesser(sine, 1), -1),
                shift == 0 ? argument : 1 - argument * argument * 0.5);
}

Expr shifted_sine(Expr x, double shift) {
  if (x.dtype() != DType::f32) return sine_of_any_size(x, shift);
  constexpr double largest_ordinary = 0x1p20;
  const Var sine(sine_of_ordinary_size(x, shift));
  const Expr is_large = abs(x) > largest_ordinary;
  when(any(is_large), [&] { sine.set(select(is_large, sine_of_any_size(x, shift), sine)); });
  return sine;
}

}  // namespace

Expr sine_of_half_turns(Expr t) { return sine_of_half_turns(t, by_precision(t, 5, 9)); }

Expr sin(Expr x) { return shifted_sine(x, 0); }

Expr cos(Expr x) { return shifted_sine(x, 0.5); }

}  // namespace kiln::emit
