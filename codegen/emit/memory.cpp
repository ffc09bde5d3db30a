#include "kiln/codegen/emit/memory.h"

#include <bit>
#include <numeric>

#include "kiln/codegen/emit/bits.h"
#include "kiln/codegen/emit/emitter.h"

namespace kiln::emit {
namespace {

Pointer as_stored(Pointer pointer) { return pointer.as(stored_type(pointer.dtype())); }

}  // namespace

Lanes Lanes::first(Expr active, int count) {
  return active.known() && *active.known() >= count ? Lanes{count} : Lanes{count, active};
}

Expr Lanes::mask() const {
  if (!active) return filled(DType::boolean, count, 1);
  return lane_numbers(count, DType::i32) < convert(greater(lesser(*active, count), 0), DType::i32);
}

Pointer Pointer::on_stack(DType dtype, int64_t count) {
  return emitter().on_stack(stored_type(dtype), count).as(dtype);
}

Pointer Pointer::to_zeros(DType dtype, int64_t count) {
  return emitter().table({}, stored_type(dtype), count).as(dtype);
}

Pointer Pointer::to_table(const std::vector<double>& values, DType dtype) {
  return emitter().table(values, dtype, std::ssize(values));
}

Pointer Pointer::operator+(Expr elements) const {
  if (elements.known() == 0) return *this;
  // LLVM would pad a block to a power of two.
  if (is_block(dtype_)) return (as(DType::u8) + elements * size_of(dtype_)).as(dtype_);
  return emitter().advance(as_stored(*this), elements).as(dtype_);
}

Pointer Pointer::or_else(Expr keep, Pointer other) const { return emitter().select(keep, *this, other); }

Expr Pointer::load(const Lanes& lanes) const {
  return from_bits(
      emitter().load(as_stored(*this), lanes.count == 1 ? Lanes{} : lanes, /*keeps_order=*/false), dtype_);
}

Expr Pointer::load_in_order(int lanes) const {
  return from_bits(emitter().load(as_stored(*this), {lanes}, /*keeps_order=*/true), dtype_);
}

Expr Pointer::load(const Lanes& lanes, Dim stride) const {
  if (stride == 0 || lanes.count == 1) return load();
  if (stride == 1) return load(lanes);
  if (lanes.active) return gather(lane_numbers(lanes.count, index_type()) * stride, lanes);
  Exprs elements;
  for (int i = 0; i < lanes.count; ++i) elements.push_back((as_stored(*this) + stride * i).load());
  return from_bits(vector_of(elements), dtype_);
}

Expr Pointer::gather(Expr offsets, const Lanes& lanes) const {
  if (offsets.lanes() == 1) return (*this + offsets).load();
  return from_bits(emitter().gather(as_stored(*this), offsets, lanes), dtype_);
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
  const Expr bits = splat(to_bits(value, dtype_), lanes.count);
  if (lanes.count == 1 || stride == 1)
    emitter().store(as_stored(*this), bits, lanes.count == 1 ? Lanes{} : lanes);
  else
    emitter().scatter(as_stored(*this), lane_numbers(lanes.count, index_type()) * stride, bits, lanes);
}

Expr Pointer::update(Atomic op, Expr value) const {
  return emitter().update(*this, op, convert(value, dtype_));
}

void Pointer::prefetch() const { emitter().prefetch(*this); }

Var::Var(Expr initial)
    : slot_(emitter().new_variable(initial.dtype(), initial.lanes())),
      dtype_(initial.dtype()),
      lanes_(initial.lanes()) {
  set(initial);
}

void Var::set(Expr value) const { emitter().write(slot_, splat(convert(value, dtype_), lanes_)); }

Expr Var::get() const { return emitter().read(slot_, dtype_, lanes_); }

}  // namespace kiln::emit
