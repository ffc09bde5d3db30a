#include "kiln/codegen/families/range_tracker.h"

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/llvm/instructions.h"

namespace kiln::emit {
namespace {

constexpr int64_t negative_zero = 0x80000000, infinity = 0x7f800000, quiet_nan = 0x7fc00000;

Expr widened(Expr extremes, Expr bits) {
  const int lanes = extremes.lanes();
  if (bits.lanes() == 1) bits = splat(bits, lanes);
  while (bits.lanes() < lanes) bits = concatenate(bits, bits);
  return greater(extremes, reduce_lanes(bits, greater, lanes));
}

}  // namespace

RangeTracker::RangeTracker()
    : lowest_(filled(DType::u32, cpu().lanes(DType::f32), negative_zero)),
      highest_(filled(DType::i32, cpu().lanes(DType::f32), 0)) {}

void RangeTracker::add(Expr values, const Lanes& lanes) const {
  if (lanes.active) values = select(lanes.mask(), values, 0);
  lowest_.set(widened(lowest_, reinterpret(values, DType::u32)));
  highest_.set(widened(highest_, reinterpret(values, DType::i32)));
}

void RangeTracker::merge_into(Pointer range) const {
  const Expr lowest = reduce_lanes(lowest_, greater), highest = reduce_lanes(highest_, greater);
  const Expr has_nan = (lowest > negative_zero + infinity) | (highest > infinity);
  range.as(DType::u32)
      .update(Atomic::max,
              select(has_nan, negative_zero + quiet_nan, select(equal(lowest, negative_zero), 0, lowest)));
  (range.as(DType::i32) + 1).update(Atomic::max, select(has_nan, quiet_nan, highest));
}

}  // namespace kiln::emit
