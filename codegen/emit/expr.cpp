#include "kiln/codegen/emit/expr.h"

#include <llvm/IR/Intrinsics.h>

#include "kiln/codegen/emit/session.h"

namespace kiln::emit {
namespace {

using llvm::CmpInst;
using llvm::Instruction;

void unify(std::initializer_list<Expr*> operands, int lanes = 1) {
  const Expr* typed = *operands.begin();
  for (const Expr* operand : operands) {
    if (typed->is_literal() && (!operand->is_literal() || is_float(operand->dtype()))) typed = operand;
    lanes = std::max(lanes, operand->lanes());
  }
  const DType dtype = typed->dtype();
  for (Expr* operand : operands) {
    if (!operand->is_literal() && operand->dtype() != dtype)
      throw std::logic_error(fmt::format("a kernel mixes {} and {}", dtype, operand->dtype()));
    *operand = splat(convert(*operand, dtype), lanes);
  }
}

template <class Opcode>
Opcode by_kind(DType dtype, Opcode floating, Opcode with_sign, Opcode without_sign) {
  return is_float(dtype) ? floating : is_signed_integer(dtype) ? with_sign : without_sign;
}

Expr binary(Expr a, Expr b, Instruction::BinaryOps floating, Instruction::BinaryOps with_sign,
            Instruction::BinaryOps without_sign) {
  unify({&a, &b});
  return {builder().CreateBinOp(by_kind(a.dtype(), floating, with_sign, without_sign), a.value(), b.value()),
          a.dtype()};
}

Expr bitwise(Expr a, Expr b, Instruction::BinaryOps opcode) { return binary(a, b, opcode, opcode, opcode); }

Expr compare(Expr a, Expr b, CmpInst::Predicate floating, CmpInst::Predicate with_sign,
             CmpInst::Predicate without_sign) {
  unify({&a, &b});
  return {builder().CreateCmp(by_kind(a.dtype(), floating, with_sign, without_sign), a.value(), b.value()),
          DType::boolean};
}

Expr intrinsic(llvm::Intrinsic::ID id, Expr a) {
  return {builder().CreateUnaryIntrinsic(id, a.value()), a.dtype()};
}

/// Index arithmetic is full of zeros and ones. Dropping them early lets kernels branch on what is known.
bool is_neutral(Expr candidate, int64_t neutral, Expr other) {
  return candidate.known() == neutral && candidate.dtype() == other.dtype();
}

Expr combine_dims(DimOp op, Expr a, Expr b) {
  switch (op) {
    case DimOp::add: return a + b;
    case DimOp::multiply: return a * b;
    case DimOp::min: return lesser(a, b);
    case DimOp::max: return greater(a, b);
    case DimOp::stretch: return select(equal(a, 1), b, a);
    case DimOp::floor_divide: break;
  }
  const Expr divisor = select(equal(b, 0), 1, b), remainder = a % divisor;
  const Expr rounded_up = not_equal(remainder, 0) & ((remainder ^ divisor) < 0);
  return select(equal(b, 0), 0, a / divisor - convert(rounded_up, DType::i64));
}

Expr value_of(Dim dim) {
  if (dim.is_constant()) return dim.constant();
  auto& known = session().dims;
  if (const auto found = known.find(dim); found != known.end()) return found->second;
  const llvm::IRBuilderBase::InsertPointGuard guard(builder());
  builder().SetInsertPoint(session().entry_end);
  std::optional<DimFold<Expr>>& fold = session().dim_fold;
  if (!fold) {
    fold.emplace(DimFold<Expr>::Algebra{[](int64_t number) { return Expr(number); },
                                        [&](Dim symbol) { return known.at(symbol); }, combine_dims});
    for (const auto& [parameter, value] : known) fold->assume(parameter, value);
  }
  const Expr value = (*fold)(dim);
  return known.emplace(dim, value).first->second;
}

}  // namespace

llvm::Type* llvm_type(DType dtype, int lanes) {
  llvm::Type* element = dtype == DType::f32       ? builder().getFloatTy()
                        : dtype == DType::f64     ? builder().getDoubleTy()
                        : dtype == DType::boolean ? builder().getInt1Ty()
                                                  : builder().getIntNTy(8 * size_of(dtype));
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

Expr Expr::literal(int64_t number) {
  Expr expr(builder().getInt64(number), DType::i64);
  expr.is_literal_ = true;
  return expr;
}

Expr::Expr(double number)
    : value_(llvm::ConstantFP::get(llvm_type(DType::f64), number)), dtype_(DType::f64), is_literal_(true) {}

Expr::Expr(Dim dim) : Expr(value_of(dim)) { is_literal_ = false; }

int Expr::lanes() const {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value_->getType());
  return vector ? static_cast<int>(vector->getNumElements()) : 1;
}

std::optional<int64_t> Expr::known() const {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value_);
  if (!constant || lanes() > 1) return std::nullopt;
  return is_signed_integer(dtype_) ? constant->getSExtValue()
                                   : static_cast<int64_t>(constant->getZExtValue());
}

Expr operator-(Expr a) {
  return is_float(a.dtype()) ? Expr(builder().CreateFNeg(a.value()), a.dtype()) : 0 - a;
}

Expr operator+(Expr a, Expr b) {
  if (is_neutral(a, 0, b)) return b;
  return is_neutral(b, 0, a) ? a : binary(a, b, Instruction::FAdd, Instruction::Add, Instruction::Add);
}

Expr operator-(Expr a, Expr b) {
  return is_neutral(b, 0, a) ? a : binary(a, b, Instruction::FSub, Instruction::Sub, Instruction::Sub);
}

Expr operator*(Expr a, Expr b) {
  if (is_neutral(a, 1, b) || (is_neutral(b, 0, a) && a.lanes() == 1)) return b;
  if (is_neutral(b, 1, a) || (is_neutral(a, 0, b) && b.lanes() == 1)) return a;
  return binary(a, b, Instruction::FMul, Instruction::Mul, Instruction::Mul);
}

Expr operator/(Expr a, Expr b) {
  return binary(a, b, Instruction::FDiv, Instruction::SDiv, Instruction::UDiv);
}
Expr operator%(Expr a, Expr b) {
  return binary(a, b, Instruction::FRem, Instruction::SRem, Instruction::URem);
}
Expr operator~(Expr a) { return {builder().CreateNot(a.value()), a.dtype()}; }
Expr operator&(Expr a, Expr b) { return bitwise(a, b, Instruction::And); }
Expr operator|(Expr a, Expr b) { return bitwise(a, b, Instruction::Or); }
Expr operator^(Expr a, Expr b) { return bitwise(a, b, Instruction::Xor); }
Expr operator<<(Expr a, Expr b) { return bitwise(a, b, Instruction::Shl); }
Expr operator>>(Expr a, Expr b) {
  return bitwise(a, b, is_signed_integer(a.dtype()) ? Instruction::AShr : Instruction::LShr);
}

Expr equal(Expr a, Expr b) { return compare(a, b, CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, CmpInst::ICMP_EQ); }
Expr not_equal(Expr a, Expr b) {
  return compare(a, b, CmpInst::FCMP_UNE, CmpInst::ICMP_NE, CmpInst::ICMP_NE);
}
Expr operator<(Expr a, Expr b) {
  return compare(a, b, CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, CmpInst::ICMP_ULT);
}
Expr operator<=(Expr a, Expr b) {
  return compare(a, b, CmpInst::FCMP_OLE, CmpInst::ICMP_SLE, CmpInst::ICMP_ULE);
}
Expr in_range(Expr index, Expr size) {
  return compare(index, size, CmpInst::FCMP_OLT, CmpInst::ICMP_ULT, CmpInst::ICMP_ULT);
}

Expr select(Expr condition, Expr if_true, Expr if_false) {
  unify({&if_true, &if_false}, condition.lanes());
  if (const auto known = condition.known()) return *known != 0 ? if_true : if_false;
  return {builder().CreateSelect(condition.value(), if_true.value(), if_false.value()), if_true.dtype()};
}

Expr multiply_add(Expr a, Expr b, Expr c) {
  unify({&a, &b, &c});
  if (!is_float(a.dtype())) return a * b + c;
  return {builder().CreateIntrinsic(llvm::Intrinsic::fmuladd, {a.value()->getType()},
                                    {a.value(), b.value(), c.value()}),
          a.dtype()};
}

std::pair<Expr, Expr> split_index(Expr index, Expr size) {
  if (size.known() == 1 || size.known() == 0) return {index, 0};
  const Expr quotient(builder().CreateUDiv(index.value(), size.value()), DType::i64);
  return {quotient, index - quotient * size};
}

Expr abs(Expr a) { return is_float(a.dtype()) ? intrinsic(llvm::Intrinsic::fabs, a) : select(a < 0, -a, a); }
Expr sqrt(Expr a) { return intrinsic(llvm::Intrinsic::sqrt, a); }
Expr floor(Expr a) { return intrinsic(llvm::Intrinsic::floor, a); }
Expr ceil(Expr a) { return intrinsic(llvm::Intrinsic::ceil, a); }
Expr round_even(Expr a) { return intrinsic(llvm::Intrinsic::roundeven, a); }

Expr copy_sign(Expr magnitude, Expr sign) {
  unify({&magnitude, &sign});
  return {builder().CreateBinaryIntrinsic(llvm::Intrinsic::copysign, magnitude.value(), sign.value()),
          sign.dtype()};
}

Expr convert(Expr a, DType to) {
  if (a.dtype() == to) return {a.value(), to};
  if (to == DType::boolean) return not_equal(a, 0);
  llvm::Type* type = llvm_type(to, a.lanes());
  if (is_float(a.dtype()) && !is_float(to) && size_of(to) < 4) {
    // LLVM's saturating conversion takes x86 one lane at a time.
    const int count = 1 << bits_of(to), lowest = is_signed_integer(to) ? -count / 2 : 0;
    const Expr number = lowest == 0 ? a : select(equal(a, a), a, 0);
    const Expr within = lesser(greater(number, lowest), lowest + count - 1);
    return convert({builder().CreateFPToSI(within.value(), llvm_type(DType::i32, a.lanes())), DType::i32},
                   to);
  }
  if (is_float(a.dtype()) && !is_float(to)) {
    const auto saturating = is_signed_integer(to) ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat;
    return {builder().CreateIntrinsic(saturating, {type, a.value()->getType()}, {a.value()}), to};
  }
  const auto opcode =
      llvm::CastInst::getCastOpcode(a.value(), is_signed_integer(a.dtype()), type, is_signed_integer(to));
  return {builder().CreateCast(opcode, a.value(), type), to};
}

Expr reinterpret(Expr a, DType as) {
  return {builder().CreateBitCast(a.value(), llvm_type(as, a.lanes())), as};
}

Expr extend_f16(Expr bits) {
  llvm::Value* half =
      builder().CreateBitCast(bits.value(), bits.value()->getType()->getWithNewType(builder().getHalfTy()));
  return {builder().CreateFPExt(half, llvm_type(DType::f32, bits.lanes())), DType::f32};
}

Expr truncate_to_f16(Expr value) {
  llvm::Value* half =
      builder().CreateFPTrunc(value.value(), value.value()->getType()->getWithNewType(builder().getHalfTy()));
  return {builder().CreateBitCast(half, llvm_type(DType::u16, value.lanes())), DType::u16};
}

Expr splat(Expr scalar, int lanes) {
  return scalar.lanes() == lanes ? scalar
                                 : Expr(builder().CreateVectorSplat(lanes, scalar.value()), scalar.dtype());
}

Expr lane_numbers(int lanes, DType dtype) {
  Exprs numbers;
  for (int i = 0; i < lanes; ++i) numbers.push_back(convert(i, dtype));
  return vector_of(numbers);
}

Expr lane(Expr vector, Expr index) {
  return vector.lanes() == 1
             ? vector
             : Expr(builder().CreateExtractElement(vector.value(), index.value()), vector.dtype());
}

Expr vector_of(const Exprs& scalars) {
  if (scalars.size() == 1) return scalars[0];
  llvm::Value* vector = llvm::PoisonValue::get(llvm_type(scalars[0].dtype(), std::ssize(scalars)));
  for (size_t i = 0; i < scalars.size(); ++i)
    vector = builder().CreateInsertElement(vector, scalars[i].value(), i);
  return {vector, scalars[0].dtype()};
}

Expr pick_lanes(Expr a, Expr b, const std::vector<int>& picks) {
  if (picks.size() == 1) return lane(picks[0] < a.lanes() ? a : b, picks[0] % a.lanes());
  return {builder().CreateShuffleVector(a.value(), b.value(), picks), a.dtype()};
}

Expr any(Expr conditions) {
  return conditions.lanes() == 1 ? conditions
                                 : Expr(builder().CreateOrReduce(conditions.value()), DType::boolean);
}

}  // namespace kiln::emit
