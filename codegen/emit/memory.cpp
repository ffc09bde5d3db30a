#include "kiln/codegen/emit/memory.h"

#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Module.h>

#include <bit>
#include <numeric>

#include "kiln/codegen/emit/bits.h"
#include "kiln/codegen/emit/session.h"

namespace kiln::emit {
namespace {

const llvm::Align cache_line(64);

llvm::Align alignment(DType dtype) { return llvm::Align(alignment_of(dtype)); }

Expr from_stored(llvm::Value* loaded, DType dtype) { return from_bits({loaded, stored_type(dtype)}, dtype); }

llvm::Value* allocate(llvm::Type* type, llvm::Align align) {
  llvm::IRBuilder<> entry(session().entry_end);
  llvm::AllocaInst* slot = entry.CreateAlloca(type);
  slot->setAlignment(align);
  return slot;
}

llvm::Value* read_only(llvm::Constant* contents) {
  auto* global = new llvm::GlobalVariable(*session().function.getParent(), contents->getType(), true,
                                          llvm::GlobalValue::PrivateLinkage, contents);
  global->setAlignment(cache_line);
  return global;
}

}  // namespace

Lanes Lanes::first(Expr active, int count) {
  return active.known() && *active.known() >= count ? Lanes{count} : Lanes{count, active};
}

Expr Lanes::mask() const {
  if (!active) return filled(DType::boolean, count, 1);
  return lane_numbers(count, DType::i32) < convert(greater(lesser(*active, count), 0), DType::i32);
}

Pointer Pointer::on_stack(DType dtype, int64_t count) {
  return {allocate(llvm::ArrayType::get(llvm_type(stored_type(dtype)), count), cache_line), dtype};
}

Pointer Pointer::to_zeros(DType dtype, int64_t count) {
  return {read_only(llvm::Constant::getNullValue(llvm::ArrayType::get(llvm_type(stored_type(dtype)), count))),
          dtype};
}

Pointer Pointer::to_table(const std::vector<double>& values, DType dtype) {
  std::vector<llvm::Constant*> entries;
  entries.reserve(values.size());
  for (const double value : values) entries.push_back(llvm::ConstantFP::get(llvm_type(dtype), value));
  return {read_only(llvm::ConstantArray::get(llvm::ArrayType::get(llvm_type(dtype), values.size()), entries)),
          dtype};
}

Pointer Pointer::operator+(Expr elements) const {
  if (elements.known() == 0) return *this;
  // LLVM would pad a block to a power of two.
  if (is_block(dtype_)) return (as(DType::u8) + elements * size_of(dtype_)).as(dtype_);
  return {builder().CreateGEP(llvm_type(stored_type(dtype_)), address_, elements.value()), dtype_};
}

Pointer Pointer::or_else(Expr keep, Pointer other) const {
  return {builder().CreateSelect(keep.value(), address_, other.address_), dtype_};
}

Expr Pointer::load(const Lanes& lanes) const {
  llvm::Type* type = llvm_type(stored_type(dtype_), lanes.count);
  if (!lanes.active || lanes.count == 1)
    return from_stored(builder().CreateAlignedLoad(type, address_, alignment(dtype_)), dtype_);
  llvm::Value* zeros = llvm::Constant::getNullValue(type);
  return from_stored(
      builder().CreateMaskedLoad(type, address_, alignment(dtype_), lanes.mask().value(), zeros), dtype_);
}

Expr Pointer::load_in_order(int lanes) const {
  llvm::Type* type = llvm_type(stored_type(dtype_), lanes);
  return from_stored(builder().CreateAlignedLoad(type, address_, alignment(dtype_), /*isVolatile=*/true),
                     dtype_);
}

Expr Pointer::load(const Lanes& lanes, Dim stride) const {
  if (stride == 0 || lanes.count == 1) return load();
  if (stride == 1) return load(lanes);
  if (lanes.active) return gather(lane_numbers(lanes.count, DType::i64) * stride, lanes);
  Exprs elements;
  for (int i = 0; i < lanes.count; ++i) elements.push_back((as(stored_type(dtype_)) + stride * i).load());
  return from_stored(vector_of(elements).value(), dtype_);
}

Expr Pointer::gather(Expr offsets, const Lanes& lanes) const {
  if (offsets.lanes() == 1) return (*this + offsets).load();
  llvm::Type* type = llvm_type(stored_type(dtype_), lanes.count);
  return from_stored(builder().CreateMaskedGather(type, (*this + offsets).address_, alignment(dtype_),
                                                  lanes.mask().value(), llvm::Constant::getNullValue(type)),
                     dtype_);
}

void Pointer::store(Expr value, const Lanes& lanes, Dim stride) const {
  // A masked store takes some CPUs dozens of cycles, so a known number of lanes goes in whole pieces.
  if (const auto active = lanes.active ? lanes.active->known() : std::nullopt;
      active && stride == 1 && lanes.count > 1) {
    value = splat(value, lanes.count);
    for (int first = 0; first < *active;) {
      std::vector<int> piece(std::bit_floor<unsigned>(*active - first));
      std::iota(piece.begin(), piece.end(), first);
      (*this + first).store(pick_lanes(value, value, piece));
      first += std::ssize(piece);
    }
    return;
  }
  llvm::Value* stored = splat(to_bits(value, dtype_), lanes.count).value();
  if (lanes.count == 1 || (stride == 1 && !lanes.active)) {
    builder().CreateAlignedStore(stored, address_, alignment(dtype_));
  } else if (stride == 1) {
    builder().CreateMaskedStore(stored, address_, alignment(dtype_), lanes.mask().value());
  } else {
    const Pointer addresses = *this + lane_numbers(lanes.count, DType::i64) * stride;
    builder().CreateMaskedScatter(stored, addresses.address_, alignment(dtype_), lanes.mask().value());
  }
}

void Pointer::raise_to(Expr value) const {
  builder().CreateAtomicRMW(is_signed_integer(dtype_) ? llvm::AtomicRMWInst::Max : llvm::AtomicRMWInst::UMax,
                            address_, convert(value, dtype_).value(), alignment(dtype_),
                            llvm::AtomicOrdering::Monotonic);
}

void Pointer::prefetch() const {
  constexpr int for_reading = 0, second_level = 2, data = 1;
  builder().CreateIntrinsic(llvm::Intrinsic::prefetch, {address_->getType()},
                            {address_, builder().getInt32(for_reading), builder().getInt32(second_level),
                             builder().getInt32(data)});
}

Var::Var(Expr initial)
    : slot_(allocate(initial.value()->getType(), cache_line)),
      dtype_(initial.dtype()),
      lanes_(initial.lanes()) {
  set(initial);
}

void Var::set(Expr value) const {
  builder().CreateStore(splat(convert(value, dtype_), lanes_).value(), slot_);
}

Expr Var::get() const { return {builder().CreateLoad(llvm_type(dtype_, lanes_), slot_), dtype_}; }

}  // namespace kiln::emit
