#include "kiln/codegen/body/quantizing.h"

#include <cmath>

#include "kiln/codegen/emit/emitter.h"
#include "kiln/ir/analysis/matching.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/support/integer_shifter.h"

namespace kiln::emit {
namespace {

/// `fn(value, number)` as those two, or else the value itself and zero.
std::pair<const Value*, double> without_number(const Value* value, Fn fn) {
  const auto number = is_call(value, fn) ? known_scalar(value->operand(1)) : std::nullopt;
  if (!number) return {value, 0};
  return {value->operand(0), number->values<double>()[0]};
}

int lowest_of(DType bytes) { return bytes == DType::i8 ? INT8_MIN : 0; }

}  // namespace

std::optional<Quantizing> Quantizing::giving(const Value* bytes) {
  const DType dtype = bytes->dtype();
  if (!bytes->made_by<Cast>() || (dtype != DType::u8 && dtype != DType::i8) ||
      bytes->operand(0)->dtype() != DType::f32)
    return std::nullopt;
  const auto [rounded, zero] = without_number(bytes->operand(0), Fn::add);
  const bool is_byte =
      zero == std::floor(zero) && zero >= lowest_of(dtype) && zero <= lowest_of(dtype) + UINT8_MAX;
  if (!is_call(rounded, Fn::round) || !is_byte) return std::nullopt;
  return Quantizing{rounded->operand(0), static_cast<int>(zero), dtype};
}

std::optional<Quantizing> Quantizing::undone_by(const Value* centred) {
  if (!centred->made_by<Cast>() || centred->dtype() != DType::f32) return std::nullopt;
  const auto [wide, zero] = without_number(centred->operand(0), Fn::sub);
  const bool is_widened = wide->made_by<Cast>() && wide->dtype() == DType::i32;
  const auto quantizing =
      is_widened || zero == 0 ? giving(is_widened ? wide->operand(0) : wide) : std::nullopt;
  return quantizing && quantizing->zero == zero ? quantizing : std::nullopt;
}

Expr Quantizing::clamped(Expr steps_value) const {
  // A NaN becomes a byte of 0. For u8 that is the lowest, which `greater` gives it anyway.
  const int lowest = lowest_of(dtype) - zero;
  const Expr number =
      dtype == DType::u8 ? steps_value : select(equal(steps_value, steps_value), steps_value, -zero);
  return lesser(greater(number, lowest), lowest + UINT8_MAX);
}

Expr Quantizing::bytes(Expr steps_value) const {
  if (const auto packed = dtype == DType::u8 ? emitter().round_to_bytes(steps_value, zero) : std::nullopt)
    return *packed;
  // An even zero point can be added before rounding without moving a tie.
  const Expr shifted = reinterpret(clamped(steps_value) + (integer_shifter + (zero & -2)), DType::i32);
  return convert(shifted, dtype) + (zero & 1);
}

Expr Quantizing::centred(Expr steps_value) const {
  return (clamped(steps_value) + integer_shifter) - integer_shifter;
}

}  // namespace kiln::emit
