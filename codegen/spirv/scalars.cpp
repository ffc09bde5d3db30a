#include "kiln/codegen/spirv/scalars.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace kiln::spirv {
namespace {

using emit::Binary;
using emit::Comparison;
using emit::Unary;

int width_of(DType dtype) { return dtype == DType::boolean ? 1 : static_cast<int>(8 * size_of(dtype)); }

DType unsigned_like(DType dtype) {
  return std::array{DType::u8, DType::u16, DType::u32,
                    DType::u64}[std::countr_zero<uint64_t>(size_of(dtype))];
}

spv::Op by_kind(DType dtype, spv::Op floating, spv::Op with_sign, spv::Op without_sign) {
  return is_float(dtype) ? floating : is_signed_integer(dtype) ? with_sign : without_sign;
}

std::optional<int64_t> fold(Binary op, const Scalar& first, const Scalar& second) {
  if (!first.integer || !second.integer) return std::nullopt;
  const auto a = static_cast<uint64_t>(*first.integer), b = static_cast<uint64_t>(*second.integer);
  const bool is_negative = *first.integer < 0 && is_signed_integer(first.dtype);
  const bool divides_plainly = *first.integer >= 0 && *second.integer > 0;
  switch (op) {
    case Binary::add:
    case Binary::add_index: return a + b;
    case Binary::subtract: return a - b;
    case Binary::multiply: return a * b;
    case Binary::divide:
    case Binary::divide_index: return divides_plainly ? std::optional(a / b) : std::nullopt;
    case Binary::remainder: return divides_plainly ? std::optional(a % b) : std::nullopt;
    case Binary::bit_and: return a & b;
    case Binary::bit_or: return a | b;
    case Binary::bit_xor: return a ^ b;
    case Binary::shift_left: return a << b % 64;
    case Binary::shift_right: return is_negative ? ~(~a >> b % 64) : a >> b % 64;
    case Binary::copy_sign: break;
  }
  return std::nullopt;
}

/// The result where `b` makes an instruction needless.
std::optional<Scalar> simplified(Binary op, const Scalar& a, const Scalar& b) {
  if (!b.integer) return std::nullopt;
  const bool scales = op == Binary::multiply || op == Binary::divide || op == Binary::divide_index;
  if (op == Binary::bit_and && static_cast<int>(std::bit_width<uint64_t>(*b.integer)) <= a.low_zeros)
    return Arithmetic::constant(0, a.dtype);
  if (op == Binary::multiply && b.integer == 0) return b;
  if (op == Binary::remainder && b.integer == 1) return Arithmetic::constant(0, a.dtype);
  if (op == Binary::bit_and || op == Binary::remainder) return std::nullopt;
  return b.integer == (scales ? 1 : 0) ? std::optional(a) : std::nullopt;
}

int low_zeros_of(Binary op, const Scalar& a, const Scalar& b) {
  const bool is_by_power_of_two = b.integer && std::has_single_bit<uint64_t>(*b.integer);
  switch (op) {
    case Binary::multiply: return std::min(a.low_zeros + b.low_zeros, 64);
    case Binary::bit_and: return std::max(a.low_zeros, b.low_zeros);
    case Binary::shift_left: return a.low_zeros + static_cast<int>(b.integer.value_or(0) % 64);
    case Binary::shift_right: return b.integer ? std::max(a.low_zeros - static_cast<int>(*b.integer), 0) : 0;
    case Binary::divide:
    case Binary::divide_index: return is_by_power_of_two ? std::max(a.low_zeros - b.low_zeros, 0) : 0;
    default: return std::min(a.low_zeros, b.low_zeros);
  }
}

bool commutes(Binary op) {
  return op == Binary::add || op == Binary::add_index || op == Binary::multiply || op == Binary::bit_and ||
         op == Binary::bit_or || op == Binary::bit_xor;
}

}  // namespace

Scalar Arithmetic::constant(int64_t value, DType dtype) {
  const int unused = 64 - width_of(dtype);
  const uint64_t top = static_cast<uint64_t>(value) << unused;
  value =
      is_signed_integer(dtype) ? static_cast<int64_t>(top) >> unused : static_cast<int64_t>(top >> unused);
  return {.dtype = dtype, .integer = value, .low_zeros = std::countr_zero<uint64_t>(value)};
}

Id Arithmetic::id_of(const Scalar& scalar) {
  if (scalar.id != 0) return scalar.id;
  const Id type = module_.type(scalar.dtype);
  if (scalar.dtype == DType::boolean)
    return module_.constant(scalar.integer != 0 ? spv::OpConstantTrue : spv::OpConstantFalse, type, {});
  const uint64_t bits = scalar.integer ? *constant(*scalar.integer, unsigned_like(scalar.dtype)).integer
                        : scalar.dtype == DType::f32
                            ? std::bit_cast<uint32_t>(static_cast<float>(scalar.real))
                            : std::bit_cast<uint64_t>(scalar.real);
  Words words{static_cast<uint32_t>(bits)};
  if (size_of(scalar.dtype) == 8) words.push_back(bits >> 32);
  return module_.constant(spv::OpConstant, type, words);
}

Words Arithmetic::ids_of(const Scalars& scalars) {
  Words ids;
  for (const Scalar& scalar : scalars) ids.push_back(id_of(scalar));
  return ids;
}

Scalar Arithmetic::apply(spv::Op op, DType result, const Scalars& operands) {
  const Id type = module_.type(result);
  return {result, module_.add(op, type, ids_of(operands))};
}

Scalar Arithmetic::apply_glsl(uint32_t function, DType result, const Scalars& operands) {
  const Id type = module_.type(result);
  return {result, module_.add_glsl(function, type, ids_of(operands))};
}

Scalar Arithmetic::as_written(Scalar result) {
  module_.decorate(spv::OpDecorate, {result.id, spv::DecorationNoContraction});
  return result;
}

Scalar Arithmetic::unary(Unary op, const Scalar& a) {
  switch (op) {
    case Unary::negate: return as_written(apply(spv::OpFNegate, a.dtype, {a}));
    case Unary::invert:
      return a.integer ? constant(~*a.integer, a.dtype)
                       : apply(a.dtype == DType::boolean ? spv::OpLogicalNot : spv::OpNot, a.dtype, {a});
    case Unary::abs: return apply_glsl(GLSLstd450FAbs, a.dtype, {a});
    case Unary::sqrt: return apply_glsl(GLSLstd450Sqrt, a.dtype, {a});
    case Unary::floor: return apply_glsl(GLSLstd450Floor, a.dtype, {a});
    case Unary::ceil: return apply_glsl(GLSLstd450Ceil, a.dtype, {a});
    case Unary::round_even: return apply_glsl(GLSLstd450RoundEven, a.dtype, {a});
  }
  __builtin_unreachable();
}

Scalar Arithmetic::binary(Binary op, const Scalar& a, const Scalar& b) {
  if (is_float(a.dtype)) return floating(op, a, b);
  if (const auto value = fold(op, a, b)) return constant(*value, a.dtype);
  if (a.integer && commutes(op)) return binary(op, b, a);
  if (const auto result = simplified(op, a, b)) return *result;
  if (a.dtype == DType::boolean) return logical(op, a, b);
  Scalar result = integral(op, a, b);
  result.low_zeros = low_zeros_of(op, a, b);
  return result;
}

Scalar Arithmetic::logical(Binary op, const Scalar& a, const Scalar& b) {
  const bool is_conjunction = op == Binary::bit_and || op == Binary::multiply;
  if (b.integer == 1 && (is_conjunction || op == Binary::bit_or)) return is_conjunction ? a : b;
  return apply(is_conjunction         ? spv::OpLogicalAnd
               : op == Binary::bit_or ? spv::OpLogicalOr
                                      : spv::OpLogicalNotEqual,
               DType::boolean, {a, b});
}

Scalar Arithmetic::floating(Binary op, const Scalar& a, const Scalar& b) {
  const auto exactly = [&](spv::Op opcode) { return as_written(apply(opcode, a.dtype, {a, b})); };
  switch (op) {
    case Binary::add: return exactly(spv::OpFAdd);
    case Binary::subtract: return exactly(spv::OpFSub);
    case Binary::multiply: return exactly(spv::OpFMul);
    case Binary::divide: return exactly(spv::OpFDiv);
    case Binary::copy_sign: {
      const DType bits = unsigned_like(a.dtype);
      const Scalar sign = constant(static_cast<int64_t>(uint64_t{1} << (width_of(bits) - 1)), bits);
      const Scalar magnitude = binary(Binary::bit_and, bitcast(a, bits), unary(Unary::invert, sign));
      return bitcast(binary(Binary::bit_or, magnitude, binary(Binary::bit_and, bitcast(b, bits), sign)),
                     a.dtype);
    }
    default: throw std::logic_error("a shader uses an integer's operator on a float");
  }
}

Scalar Arithmetic::integral(Binary op, const Scalar& a, const Scalar& b) {
  const bool has_sign = is_signed_integer(a.dtype);
  const auto with = [&](spv::Op opcode) { return apply(opcode, a.dtype, {a, b}); };
  switch (op) {
    case Binary::add:
    case Binary::add_index: return with(spv::OpIAdd);
    case Binary::subtract: return with(spv::OpISub);
    case Binary::multiply: return with(spv::OpIMul);
    case Binary::divide: return with(has_sign ? spv::OpSDiv : spv::OpUDiv);
    case Binary::divide_index: return with(spv::OpUDiv);
    // Vulkan leaves OpSRem undefined for negative numbers.
    case Binary::remainder:
      return has_sign ? binary(Binary::subtract, a, binary(Binary::multiply, with(spv::OpSDiv), b))
                      : with(spv::OpUMod);
    case Binary::bit_and: return with(spv::OpBitwiseAnd);
    case Binary::bit_or: return with(spv::OpBitwiseOr);
    case Binary::bit_xor: return with(spv::OpBitwiseXor);
    case Binary::shift_left: return with(spv::OpShiftLeftLogical);
    case Binary::shift_right: return with(has_sign ? spv::OpShiftRightArithmetic : spv::OpShiftRightLogical);
    case Binary::copy_sign: break;
  }
  throw std::logic_error("a shader uses a float's operator on an integer");
}

Scalar Arithmetic::compare(Comparison op, const Scalar& a, const Scalar& b) {
  const DType dtype = a.dtype;
  if (dtype == DType::boolean) return compare(op, convert(a, DType::u32), convert(b, DType::u32));
  if (a.integer && b.integer) {
    const bool has_sign = is_signed_integer(dtype) && op != Comparison::less_unsigned;
    const auto order = has_sign ? *a.integer <=> *b.integer
                                : static_cast<uint64_t>(*a.integer) <=> static_cast<uint64_t>(*b.integer);
    const bool holds = op == Comparison::equal        ? std::is_eq(order)
                       : op == Comparison::not_equal  ? std::is_neq(order)
                       : op == Comparison::less_equal ? std::is_lteq(order)
                                                      : std::is_lt(order);
    return constant(holds ? 1 : 0, DType::boolean);
  }
  const auto with = [&](spv::Op floating, spv::Op with_sign, spv::Op without_sign) {
    return apply(by_kind(dtype, floating, with_sign, without_sign), DType::boolean, {a, b});
  };
  switch (op) {
    case Comparison::equal: return with(spv::OpFOrdEqual, spv::OpIEqual, spv::OpIEqual);
    case Comparison::not_equal: return with(spv::OpFUnordNotEqual, spv::OpINotEqual, spv::OpINotEqual);
    case Comparison::less: return with(spv::OpFOrdLessThan, spv::OpSLessThan, spv::OpULessThan);
    case Comparison::less_equal:
      return with(spv::OpFOrdLessThanEqual, spv::OpSLessThanEqual, spv::OpULessThanEqual);
    case Comparison::less_unsigned: return with(spv::OpFOrdLessThan, spv::OpULessThan, spv::OpULessThan);
  }
  __builtin_unreachable();
}

Scalar Arithmetic::select(const Scalar& condition, const Scalar& if_true, const Scalar& if_false) {
  if (condition.integer) return condition.integer != 0 ? if_true : if_false;
  Scalar result = apply(spv::OpSelect, if_true.dtype, {condition, if_true, if_false});
  result.low_zeros = std::min(if_true.low_zeros, if_false.low_zeros);
  return result;
}

Scalar Arithmetic::convert(const Scalar& a, DType to) {
  if (a.integer && !is_float(to)) return constant(*a.integer, to);
  if (a.id == 0 && is_float(to)) {
    // An integer is rounded once, straight to the type that it becomes.
    const long double exact = !a.integer ? a.real
                              : a.dtype == DType::u64
                                  ? static_cast<long double>(static_cast<uint64_t>(*a.integer))
                                  : static_cast<long double>(*a.integer);
    return {.dtype = to, .real = to == DType::f32 ? static_cast<float>(exact) : static_cast<double>(exact)};
  }
  if (a.dtype == DType::boolean)
    return select(a, convert(constant(1, DType::i32), to), convert(constant(0, DType::i32), to));
  if (is_float(a.dtype))
    return apply(by_kind(to, spv::OpFConvert, spv::OpConvertFToS, spv::OpConvertFToU), to, {a});
  const bool has_sign = is_signed_integer(a.dtype);
  if (is_float(to)) return apply(has_sign ? spv::OpConvertSToF : spv::OpConvertUToF, to, {a});
  if (size_of(to) == size_of(a.dtype)) return bitcast(a, to);
  Scalar result = apply(has_sign ? spv::OpSConvert : spv::OpUConvert, to, {a});
  result.low_zeros = a.low_zeros;
  return result;
}

Scalar Arithmetic::bitcast(Scalar a, DType as) {
  if (is_float(a.dtype) != is_float(as)) return apply(spv::OpBitcast, as, {a});
  if (a.integer) return constant(*a.integer, as);
  a.dtype = as;
  return a;
}

Scalar Arithmetic::join(std::span<const Scalar> pieces, DType as) {
  const DType word = unsigned_like(as), piece_type = unsigned_like(pieces[0].dtype);
  int bit = 0;
  const auto lies_in_order = [&](const Scalar& piece) {
    return piece.whole == pieces[0].whole &&
           piece.bit_in_whole == std::exchange(bit, bit + width_of(piece_type));
  };
  if (word == DType::u32 && pieces[0].whole != 0 && std::ranges::all_of(pieces, lies_in_order))
    return bitcast({word, pieces[0].whole}, as);
  Scalar joined = constant(0, word);
  for (int64_t i = 0; const Scalar& piece : pieces) {
    const Scalar shift = constant(i++ * width_of(piece_type), word);
    joined = binary(Binary::bit_or, joined,
                    binary(Binary::shift_left, convert(bitcast(piece, piece_type), word), shift));
  }
  return bitcast(joined, as);
}

Scalars Arithmetic::regroup(const Scalars& pieces, DType as) {
  const int from_bits = width_of(pieces[0].dtype), to_bits = width_of(as);
  Scalars result;
  for (size_t i = 0; i < pieces.size(); i += std::max(to_bits / from_bits, 1)) {
    if (from_bits <= to_bits) {
      result.push_back(from_bits == to_bits ? bitcast(pieces[i], as)
                                            : join(std::span(pieces).subspan(i, to_bits / from_bits), as));
      continue;
    }
    const Scalar word = bitcast(pieces[i], unsigned_like(pieces[i].dtype));
    for (int bit = 0; bit < from_bits; bit += to_bits) {
      Scalar& piece = result.emplace_back(bitcast(
          convert(binary(Binary::shift_right, word, constant(bit, word.dtype)), unsigned_like(as)), as));
      if (word.dtype == DType::u32) std::tie(piece.whole, piece.bit_in_whole) = std::pair(word.id, bit);
    }
  }
  return result;
}

}  // namespace kiln::spirv
