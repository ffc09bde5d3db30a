#include "kiln/codegen/emit/expr.h"

#include <utility>

#include "kiln/codegen/emit/emitter.h"

namespace kiln::emit {
namespace {

/// Whether `other` decides the type where it meets a literal.
bool outranks(const Expr& other, const Expr& literal) {
  return !other.is_literal() || is_float(other.dtype()) || size_of(other.dtype()) > size_of(literal.dtype());
}

void unify(std::initializer_list<Expr*> operands, int lanes = 1) {
  const Expr* typed = *operands.begin();
  for (const Expr* operand : operands) {
    if (typed->is_literal() && outranks(*operand, *typed)) typed = operand;
    lanes = std::max(lanes, operand->lanes());
  }
  const DType dtype = typed->dtype();
  for (Expr* operand : operands) {
    if (!operand->is_literal() && operand->dtype() != dtype)
      throw std::logic_error(fmt::format("a kernel mixes {} and {}", dtype, operand->dtype()));
    *operand = splat(convert(*operand, dtype), lanes);
  }
}

Expr binary(Binary op, Expr a, Expr b) {
  unify({&a, &b});
  return emitter().binary(op, a, b);
}

Expr compare(Comparison op, Expr a, Expr b) {
  unify({&a, &b});
  return emitter().compare(op, a, b);
}

/// Index arithmetic is full of zeros and ones. Dropping them early lets kernels branch on what is known.
bool is_neutral(Expr candidate, int64_t neutral, Expr other) {
  return candidate.known() == neutral && candidate.dtype() == other.dtype();
}

}  // namespace

DType index_type() { return emitter().index_type(); }

Expr Expr::literal(int64_t number) {
  Expr expr = emitter().integer(number, std::in_range<int32_t>(number) ? index_type() : DType::i64);
  expr.is_literal_ = true;
  return expr;
}

Expr::Expr(double number) : Expr(emitter().real(number)) { is_literal_ = true; }

Expr::Expr(Dim dim) : Expr(emitter().size_as_index(dim)) {}

std::optional<int64_t> Expr::known() const { return lanes_ == 1 ? emitter().known(*this) : std::nullopt; }

Expr as_i64(Dim dim) { return emitter().size(dim); }

Expr operator-(Expr a) { return is_float(a.dtype()) ? emitter().unary(Unary::negate, a) : 0 - a; }

Expr operator+(Expr a, Expr b) {
  if (is_neutral(a, 0, b)) return b;
  return is_neutral(b, 0, a) ? a : binary(Binary::add, a, b);
}

Expr operator-(Expr a, Expr b) { return is_neutral(b, 0, a) ? a : binary(Binary::subtract, a, b); }

Expr operator*(Expr a, Expr b) {
  if (is_neutral(a, 1, b) || (is_neutral(b, 0, a) && a.lanes() == 1)) return b;
  if (is_neutral(b, 1, a) || (is_neutral(a, 0, b) && b.lanes() == 1)) return a;
  return binary(Binary::multiply, a, b);
}

Expr operator/(Expr a, Expr b) { return binary(Binary::divide, a, b); }
Expr operator%(Expr a, Expr b) { return binary(Binary::remainder, a, b); }
Expr operator~(Expr a) { return emitter().unary(Unary::invert, a); }
Expr operator&(Expr a, Expr b) { return binary(Binary::bit_and, a, b); }
Expr operator|(Expr a, Expr b) { return binary(Binary::bit_or, a, b); }
Expr operator^(Expr a, Expr b) { return binary(Binary::bit_xor, a, b); }
Expr operator<<(Expr a, Expr b) { return binary(Binary::shift_left, a, b); }
Expr operator>>(Expr a, Expr b) { return binary(Binary::shift_right, a, b); }

Expr equal(Expr a, Expr b) { return compare(Comparison::equal, a, b); }
Expr not_equal(Expr a, Expr b) { return compare(Comparison::not_equal, a, b); }
Expr operator<(Expr a, Expr b) { return compare(Comparison::less, a, b); }
Expr operator<=(Expr a, Expr b) { return compare(Comparison::less_equal, a, b); }
Expr in_range(Expr index, Expr size) { return compare(Comparison::less_unsigned, index, size); }

Expr select(Expr condition, Expr if_true, Expr if_false) {
  unify({&if_true, &if_false}, condition.lanes());
  if (const auto known = condition.known()) return *known != 0 ? if_true : if_false;
  return emitter().select(condition, if_true, if_false);
}

Expr multiply_add(Expr a, Expr b, Expr c) {
  unify({&a, &b, &c});
  return is_float(a.dtype()) ? emitter().multiply_add(a, b, c) : a * b + c;
}

std::pair<Expr, Expr> split_index(Expr index, Expr size) {
  if (size.known() == 1 || size.known() == 0) return {index, 0};
  const Expr quotient = binary(Binary::divide_index, index, size);
  return {quotient, index - quotient * size};
}

Expr abs(Expr a) { return is_float(a.dtype()) ? emitter().unary(Unary::abs, a) : select(a < 0, -a, a); }
Expr sqrt(Expr a) { return emitter().unary(Unary::sqrt, a); }
Expr floor(Expr a) { return emitter().unary(Unary::floor, a); }
Expr ceil(Expr a) { return emitter().unary(Unary::ceil, a); }
Expr round_even(Expr a) { return emitter().unary(Unary::round_even, a); }
Expr copy_sign(Expr magnitude, Expr sign) { return binary(Binary::copy_sign, magnitude, sign); }

Expr convert(Expr a, DType to) {
  if (a.dtype() == to) return {a.handle(), to, a.lanes()};
  if (to == DType::boolean) return not_equal(a, 0);
  if (!is_float(a.dtype()) || is_float(to)) return emitter().convert(a, to);
  if (size_of(to) >= 4) return emitter().convert_saturating(a, to);
  // A float holds these bounds exactly, and LLVM's saturating conversion takes x86 one lane at a time.
  const int count = 1 << bits_of(to), lowest = is_signed_integer(to) ? -count / 2 : 0;
  const Expr number = lowest == 0 ? a : select(equal(a, a), a, 0);
  return convert(emitter().convert(lesser(greater(number, lowest), lowest + count - 1), DType::i32), to);
}

Expr regroup(Expr vector, DType as) { return emitter().regroup(vector, as); }
Expr look_up(std::span<const int8_t> table, Expr indices) { return emitter().look_up(table, indices); }

Expr splat(Expr scalar, int lanes) {
  return scalar.lanes() == lanes ? scalar : emitter().splat(scalar, lanes);
}

Expr lane_numbers(int lanes, DType dtype) {
  Exprs numbers;
  for (int i = 0; i < lanes; ++i) numbers.push_back(convert(i, dtype));
  return vector_of(numbers);
}

Expr lane(Expr vector, Expr index) { return vector.lanes() == 1 ? vector : emitter().lane(vector, index); }

Expr vector_of(const Exprs& scalars) {
  return scalars.size() == 1 ? scalars[0] : emitter().vector_of(scalars);
}

Expr pick_lanes(Expr a, Expr b, const std::vector<int>& picks) {
  if (picks.size() == 1) return lane(picks[0] < a.lanes() ? a : b, picks[0] % a.lanes());
  return emitter().pick_lanes(a, b, picks);
}

Expr any(Expr conditions) { return conditions.lanes() == 1 ? conditions : emitter().any(conditions); }

}  // namespace kiln::emit
