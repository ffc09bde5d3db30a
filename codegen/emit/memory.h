#pragma once

#include "kiln/codegen/emit/expr.h"

namespace kiln::emit {

/// The lanes of a vector that take part. Memory under the others is never touched.
struct Lanes {
  int count = 1;
  std::optional<Expr> active;  // how many of the first lanes; all if absent

  /// The first `active` of `count` lanes, which may be more than there are.
  static Lanes first(Expr active, int count);
  Expr mask() const;
};

enum class Atomic : uint8_t { add, min, max };

/// The address of an element. Loading and storing convert between memory's form and Expr's.
class Pointer {
 public:
  Pointer(Handle address, DType dtype) : address_(address), dtype_(dtype) {}
  /// Space in the kernel's frame.
  static Pointer on_stack(DType dtype, int64_t count);
  /// Read-only data in the code image.
  static Pointer to_zeros(DType dtype, int64_t count);
  static Pointer to_table(const std::vector<double>& values, DType dtype = DType::f64);

  Handle handle() const { return address_; }
  DType dtype() const { return dtype_; }
  Pointer operator+(Expr elements) const;
  Pointer as(DType dtype) const { return {address_, dtype}; }
  Pointer or_else(Expr keep, Pointer other) const;

  /// Inactive lanes read as zero.
  Expr load(const Lanes& lanes = {}) const;
  /// A load that the back end may not move past another such. It likes to bunch neighbouring loads
  /// together, which spills a tile that fills the registers.
  Expr load_in_order(int lanes = 1) const;
  /// Lanes `stride` elements apart. A stride of 0 gives a scalar.
  Expr load(const Lanes& lanes, Dim stride) const;
  Expr gather(Expr offsets, const Lanes& lanes) const;

  void store(Expr value) const { store(value, {value.lanes()}); }
  void store(Expr value, const Lanes& lanes, Dim stride = 1) const;

  /// Combines an integer with the one that is there, atomically, and gives that one.
  Expr update(Atomic op, Expr value) const;

  /// Asks for the line in the second-level cache. The address need not be valid.
  void prefetch() const;

 private:
  Handle address_;
  DType dtype_;
};

/// A value that loops and branches can change. It ends up in a register.
class Var {
 public:
  explicit Var(Expr initial);
  Var(const Var&) = delete;
  Var(Var&&) = default;
  void set(Expr value) const;
  Expr get() const;
  operator Expr() const { return get(); }

 private:
  Handle slot_;
  DType dtype_;
  int lanes_;
};

}  // namespace kiln::emit
