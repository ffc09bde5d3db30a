#include "kiln/codegen/llvm/llvm_emitter.h"

#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Module.h>

namespace kiln::emit {
namespace {

using llvm::CmpInst;
using llvm::Instruction;

const llvm::Align cache_line(cache_line_bytes);

llvm::Align alignment(Pointer pointer) { return llvm::Align(alignment_of(pointer.dtype())); }

template <class Opcode>
Opcode by_kind(DType dtype, Opcode floating, Opcode with_sign, Opcode without_sign) {
  return is_float(dtype) ? floating : is_signed_integer(dtype) ? with_sign : without_sign;
}

CmpInst::Predicate predicate(Comparison op, DType dtype) {
  switch (op) {
    case Comparison::equal: return is_float(dtype) ? CmpInst::FCMP_OEQ : CmpInst::ICMP_EQ;
    case Comparison::not_equal: return is_float(dtype) ? CmpInst::FCMP_UNE : CmpInst::ICMP_NE;
    case Comparison::less: return by_kind(dtype, CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, CmpInst::ICMP_ULT);
    case Comparison::less_equal:
      return by_kind(dtype, CmpInst::FCMP_OLE, CmpInst::ICMP_SLE, CmpInst::ICMP_ULE);
    case Comparison::less_unsigned: return CmpInst::ICMP_ULT;
  }
  __builtin_unreachable();
}

}  // namespace

llvm::Type* llvm_type(DType dtype, int lanes) {
  llvm::Type* element = dtype == DType::f32       ? builder().getFloatTy()
                        : dtype == DType::f64     ? builder().getDoubleTy()
                        : dtype == DType::boolean ? builder().getInt1Ty()
                                                  : builder().getIntNTy(8 * size_of(dtype));
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

Expr expr_of(llvm::Value* value, DType dtype) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return {value, dtype, vector ? static_cast<int>(vector->getNumElements()) : 1};
}

LlvmEmitter::LlvmEmitter(llvm::Function& function, const Cpu& cpu)
    : Emitter(DType::i64), function_(function), cpu_(cpu), builder_(function.getContext()) {
  builder_.SetInsertPoint(new_block("entry"));
  llvm::BasicBlock* start = new_block("start");
  entry_end_ = builder_.CreateBr(start);
  builder_.SetInsertPoint(start);
}

llvm::BasicBlock* LlvmEmitter::new_block(const char* name) const {
  return llvm::BasicBlock::Create(function_.getContext(), name, &function_);
}

Expr LlvmEmitter::on_entry(const std::function<Expr()>& compute) {
  const llvm::IRBuilderBase::InsertPointGuard guard(builder_);
  builder_.SetInsertPoint(entry_end_);
  return compute();
}

// Numbers

Expr LlvmEmitter::integer(int64_t value, DType dtype) {
  return expr_of(llvm::ConstantInt::getSigned(llvm_type(dtype), value), dtype);
}

Expr LlvmEmitter::real(double value) {
  return expr_of(llvm::ConstantFP::get(llvm_type(DType::f64), value), DType::f64);
}

std::optional<int64_t> LlvmEmitter::known(Expr scalar) const {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value_of(scalar));
  if (!constant) return std::nullopt;
  return is_signed_integer(scalar.dtype()) ? constant->getSExtValue()
                                           : static_cast<int64_t>(constant->getZExtValue());
}

Expr LlvmEmitter::unary(Unary op, Expr a) {
  const auto intrinsic = [&](llvm::Intrinsic::ID id) {
    return expr_of(builder_.CreateUnaryIntrinsic(id, value_of(a)), a.dtype());
  };
  switch (op) {
    case Unary::negate: return expr_of(builder_.CreateFNeg(value_of(a)), a.dtype());
    case Unary::invert: return expr_of(builder_.CreateNot(value_of(a)), a.dtype());
    case Unary::abs: return intrinsic(llvm::Intrinsic::fabs);
    case Unary::sqrt: return intrinsic(llvm::Intrinsic::sqrt);
    case Unary::floor: return intrinsic(llvm::Intrinsic::floor);
    case Unary::ceil: return intrinsic(llvm::Intrinsic::ceil);
    case Unary::round_even: return intrinsic(llvm::Intrinsic::roundeven);
  }
  __builtin_unreachable();
}

Expr LlvmEmitter::binary(Binary op, Expr a, Expr b) {
  const DType dtype = a.dtype();
  const auto apply = [&](Instruction::BinaryOps opcode) {
    return expr_of(builder_.CreateBinOp(opcode, value_of(a), value_of(b)), dtype);
  };
  switch (op) {
    case Binary::add: return apply(is_float(dtype) ? Instruction::FAdd : Instruction::Add);
    case Binary::subtract: return apply(is_float(dtype) ? Instruction::FSub : Instruction::Sub);
    case Binary::multiply: return apply(is_float(dtype) ? Instruction::FMul : Instruction::Mul);
    case Binary::divide:
      return apply(by_kind(dtype, Instruction::FDiv, Instruction::SDiv, Instruction::UDiv));
    case Binary::remainder:
      return apply(by_kind(dtype, Instruction::FRem, Instruction::SRem, Instruction::URem));
    case Binary::copy_sign:
      return expr_of(builder_.CreateBinaryIntrinsic(llvm::Intrinsic::copysign, value_of(a), value_of(b)),
                     dtype);
    case Binary::bit_and: return apply(Instruction::And);
    case Binary::bit_or: return apply(Instruction::Or);
    case Binary::bit_xor: return apply(Instruction::Xor);
    case Binary::shift_left: return apply(Instruction::Shl);
    case Binary::shift_right: return apply(is_signed_integer(dtype) ? Instruction::AShr : Instruction::LShr);
    case Binary::add_index: return expr_of(builder_.CreateNSWAdd(value_of(a), value_of(b)), dtype);
    case Binary::divide_index: return apply(Instruction::UDiv);
  }
  __builtin_unreachable();
}

Expr LlvmEmitter::compare(Comparison op, Expr a, Expr b) {
  return expr_of(builder_.CreateCmp(predicate(op, a.dtype()), value_of(a), value_of(b)), DType::boolean);
}

Expr LlvmEmitter::select(Expr condition, Expr if_true, Expr if_false) {
  return expr_of(builder_.CreateSelect(value_of(condition), value_of(if_true), value_of(if_false)),
                 if_true.dtype());
}

Expr LlvmEmitter::multiply_add(Expr a, Expr b, Expr c) {
  return expr_of(builder_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {value_of(a)->getType()},
                                          {value_of(a), value_of(b), value_of(c)}),
                 a.dtype());
}

Expr LlvmEmitter::convert(Expr a, DType to) {
  llvm::Type* type = llvm_type(to, a.lanes());
  const auto opcode =
      llvm::CastInst::getCastOpcode(value_of(a), is_signed_integer(a.dtype()), type, is_signed_integer(to));
  return expr_of(builder_.CreateCast(opcode, value_of(a), type), to);
}

Expr LlvmEmitter::convert_saturating(Expr a, DType to) {
  const auto saturating = is_signed_integer(to) ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat;
  return expr_of(
      builder_.CreateIntrinsic(saturating, {llvm_type(to, a.lanes()), value_of(a)->getType()}, {value_of(a)}),
      to);
}

Expr LlvmEmitter::regroup(Expr a, DType as) {
  return expr_of(
      builder_.CreateBitCast(value_of(a), llvm_type(as, a.lanes() * size_of(a.dtype()) / size_of(as))), as);
}

std::optional<Expr> LlvmEmitter::extend_f16(Expr bits) {
  if (!cpu_.converts_f16) return std::nullopt;
  llvm::Value* half =
      builder_.CreateBitCast(value_of(bits), value_of(bits)->getType()->getWithNewType(builder_.getHalfTy()));
  return expr_of(builder_.CreateFPExt(half, llvm_type(DType::f32, bits.lanes())), DType::f32);
}

std::optional<Expr> LlvmEmitter::round_to_f16(Expr value) {
  if (!cpu_.converts_f16) return std::nullopt;
  llvm::Value* half = builder_.CreateFPTrunc(
      value_of(value), value_of(value)->getType()->getWithNewType(builder_.getHalfTy()));
  return expr_of(builder_.CreateBitCast(half, llvm_type(DType::u16, value.lanes())), DType::u16);
}

// Lanes

Expr LlvmEmitter::splat(Expr scalar, int lanes) {
  return expr_of(builder_.CreateVectorSplat(lanes, value_of(scalar)), scalar.dtype());
}

Expr LlvmEmitter::vector_of(const Exprs& scalars) {
  llvm::Value* vector = llvm::PoisonValue::get(llvm_type(scalars[0].dtype(), std::ssize(scalars)));
  for (size_t i = 0; i < scalars.size(); ++i)
    vector = builder_.CreateInsertElement(vector, value_of(scalars[i]), i);
  return expr_of(vector, scalars[0].dtype());
}

Expr LlvmEmitter::lane(Expr vector, Expr index) {
  return expr_of(builder_.CreateExtractElement(value_of(vector), value_of(index)), vector.dtype());
}

Expr LlvmEmitter::pick_lanes(Expr a, Expr b, const std::vector<int>& picks) {
  return expr_of(builder_.CreateShuffleVector(value_of(a), value_of(b), picks), a.dtype());
}

Expr LlvmEmitter::any(Expr conditions) {
  return expr_of(builder_.CreateOrReduce(value_of(conditions)), DType::boolean);
}

// Control flow

void LlvmEmitter::branch(Expr condition, const Block& then, const Block& otherwise) {
  llvm::BasicBlock* yes = new_block("then");
  llvm::BasicBlock* no = new_block("else");
  llvm::BasicBlock* after = new_block("endif");
  builder_.CreateCondBr(value_of(condition), yes, no);
  for (const auto& [block, contents] : {std::pair(yes, &then), std::pair(no, &otherwise)}) {
    builder_.SetInsertPoint(block);
    if (*contents) (*contents)();
    builder_.CreateBr(after);
  }
  builder_.SetInsertPoint(after);
}

void LlvmEmitter::loop_while(const std::function<Expr()>& condition, const Block& body) {
  // Testing before the loop and at its foot leaves one branch in each trip.
  when(condition(), [&] {
    llvm::BasicBlock* head = new_block("loop");
    llvm::BasicBlock* after = new_block("endloop");
    builder_.CreateBr(head);
    builder_.SetInsertPoint(head);
    body();
    builder_.CreateCondBr(value_of(condition()), head, after);
    builder_.SetInsertPoint(after);
  });
}

// Memory

llvm::Value* LlvmEmitter::allocate(llvm::Type* type) const {
  llvm::IRBuilder<> entry(entry_end_);
  llvm::AllocaInst* slot = entry.CreateAlloca(type);
  slot->setAlignment(cache_line);
  return slot;
}

Handle LlvmEmitter::new_variable(DType dtype, int lanes) { return allocate(llvm_type(dtype, lanes)); }

Expr LlvmEmitter::read(Handle variable, DType dtype, int lanes) {
  return expr_of(builder_.CreateLoad(llvm_type(dtype, lanes), static_cast<llvm::Value*>(variable)), dtype);
}

void LlvmEmitter::write(Handle variable, Expr value) {
  builder_.CreateStore(value_of(value), static_cast<llvm::Value*>(variable));
}

Pointer LlvmEmitter::on_stack(DType dtype, int64_t count) {
  return pointer_of(allocate(llvm::ArrayType::get(llvm_type(dtype), count)), dtype);
}

Pointer LlvmEmitter::table(const std::vector<double>& values, DType dtype, int64_t count) {
  std::vector<llvm::Constant*> entries(count, llvm::Constant::getNullValue(llvm_type(dtype)));
  for (size_t i = 0; i < values.size(); ++i) entries[i] = llvm::ConstantFP::get(llvm_type(dtype), values[i]);
  llvm::Constant* contents = llvm::ConstantArray::get(llvm::ArrayType::get(llvm_type(dtype), count), entries);
  auto* global = new llvm::GlobalVariable(*function_.getParent(), contents->getType(), /*isConstant=*/true,
                                          llvm::GlobalValue::PrivateLinkage, contents);
  global->setAlignment(cache_line);
  return pointer_of(global, dtype);
}

Pointer LlvmEmitter::advance(Pointer start, Expr elements) {
  return pointer_of(builder_.CreateGEP(llvm_type(start.dtype()), value_of(start), value_of(elements)),
                    start.dtype());
}

Pointer LlvmEmitter::select(Expr condition, Pointer if_true, Pointer if_false) {
  return pointer_of(builder_.CreateSelect(value_of(condition), value_of(if_true), value_of(if_false)),
                    if_true.dtype());
}

Expr LlvmEmitter::load(Pointer from, const Lanes& lanes, bool keeps_order) {
  llvm::Type* type = llvm_type(from.dtype(), lanes.count);
  if (!lanes.active)
    return expr_of(
        builder_.CreateAlignedLoad(type, value_of(from), alignment(from), /*isVolatile=*/keeps_order),
        from.dtype());
  return expr_of(builder_.CreateMaskedLoad(type, value_of(from), alignment(from), value_of(lanes.mask()),
                                           llvm::Constant::getNullValue(type)),
                 from.dtype());
}

Expr LlvmEmitter::gather(Pointer from, Expr offsets, const Lanes& lanes) {
  llvm::Type* type = llvm_type(from.dtype(), lanes.count);
  return expr_of(builder_.CreateMaskedGather(type, value_of(from + offsets), alignment(from),
                                             value_of(lanes.mask()), llvm::Constant::getNullValue(type)),
                 from.dtype());
}

void LlvmEmitter::store(Pointer to, Expr value, const Lanes& lanes) {
  if (lanes.active)
    builder_.CreateMaskedStore(value_of(value), value_of(to), alignment(to), value_of(lanes.mask()));
  else
    builder_.CreateAlignedStore(value_of(value), value_of(to), alignment(to));
}

void LlvmEmitter::scatter(Pointer to, Expr offsets, Expr value, const Lanes& lanes) {
  const Pointer addresses = to + offsets;
  builder_.CreateMaskedScatter(value_of(value), value_of(addresses), alignment(to), value_of(lanes.mask()));
}

Expr LlvmEmitter::update(Pointer at, Atomic op, Expr value) {
  using llvm::AtomicRMWInst;
  const bool has_sign = is_signed_integer(at.dtype());
  const auto opcode = op == Atomic::add   ? AtomicRMWInst::Add
                      : op == Atomic::min ? (has_sign ? AtomicRMWInst::Min : AtomicRMWInst::UMin)
                                          : (has_sign ? AtomicRMWInst::Max : AtomicRMWInst::UMax);
  return expr_of(builder_.CreateAtomicRMW(opcode, value_of(at), value_of(value), alignment(at),
                                          llvm::AtomicOrdering::Monotonic),
                 at.dtype());
}

void LlvmEmitter::prefetch(Pointer line) {
  constexpr int for_reading = 0, second_level = 2, data = 1;
  builder_.CreateIntrinsic(llvm::Intrinsic::prefetch, {value_of(line)->getType()},
                           {value_of(line), builder_.getInt32(for_reading), builder_.getInt32(second_level),
                            builder_.getInt32(data)});
}

}  // namespace kiln::emit
