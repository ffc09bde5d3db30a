// The part of the kernel language that only GPUs have. An *invocation* is one thread, a *workgroup* is those
// that share memory and barriers, and a *subgroup* is those of them that run in step.
#pragma once

#include "kiln/codegen/emit/control.h"
#include "kiln/target/gpu.h"

namespace kiln::emit {

/// The invocations of a workgroup. Those of a subgroup have consecutive numbers.
int invocation_count();
Expr invocation_number();
Expr workgroup_number();
/// These two are the device's to choose. The driver takes the size for a constant.
Expr subgroup_size();
Expr subgroup_number();

/// One of the u64 in exec_format::PushConstants, by its offset.
Expr push_constant(size_t offset);
/// What the push constant at this offset points to.
Pointer pushed_address(size_t offset, DType dtype);
/// Atomically changes the u32 that lies `offset` bytes into the table of arguments, and gives what was there.
Expr update_in_table(Expr offset, Atomic op, Expr value);

/// Memory that a workgroup shares. It is read and written only as whole, aligned vectors of `lanes`.
Pointer shared_array(DType dtype, int64_t count, int lanes = 1);
/// Waits for the workgroup, and shows each invocation what the others have put in shared memory.
void barrier();
/// The u32 of another invocation of the subgroup, by its number in the workgroup.
Expr shuffle(Expr words, Expr invocation);

/// Adds to i32 sums the products of the four u8 in each of `unsigned_bytes` with the four i8 in each of
/// `signed_bytes`. Both are u32.
Expr add_byte_products(Expr sums, Expr unsigned_bytes, Expr signed_bytes);
/// Pairs of f32 as f16 in u32. Vulkan does not say how it rounds, so the numbers should fit already.
Expr pack_halves(Expr numbers);

/// A matrix that a subgroup holds and multiplies together: what Vulkan calls a cooperative matrix.
class Fragment {
 public:
  enum class Use : uint8_t { first, second, sums };

  /// From shared u32, in which each row, or else each column, starts `stride` words after the last.
  static Fragment load(const MatrixShape& shape, Use use, Pointer words, int stride, bool is_by_columns);
  static Fragment filled(const MatrixShape& shape, Use use, int number);

 private:
  friend class FragmentSums;
  explicit Fragment(uint32_t id) : id_(id) {}

  uint32_t id_;
};

/// A Fragment that products are added to. It starts as zeros.
class FragmentSums {
 public:
  explicit FragmentSums(const MatrixShape& shape);

  void add_product(Fragment first, Fragment second) const;
  void add(const FragmentSums& other) const;
  /// To shared memory, row by row.
  void store(Pointer to) const;

 private:
  uint32_t get() const;

  MatrixShape shape_;
  uint32_t type_, variable_;
};

}  // namespace kiln::emit
