// What the kernel language asks of a back end. LLVM is one, and SPIR-V the other.
#pragma once

#include <unordered_map>

#include "kiln/codegen/emit/control.h"
#include "kiln/ir/shape/dim_walk.h"

namespace kiln::emit {

enum class Unary : uint8_t { negate, invert, abs, sqrt, floor, ceil, round_even };

// clang-format off
enum class Binary : uint8_t {
  add, subtract, multiply, divide, remainder, copy_sign,
  bit_and, bit_or, bit_xor, shift_left, shift_right,
  add_index,     // which cannot overflow
  divide_index,  // of numbers that are not negative
};
// clang-format on

enum class Comparison : uint8_t { equal, not_equal, less, less_equal, less_unsigned };

/// Is the one that this thread emits into, for as long as it lives. Operands come with equal types and lanes,
/// and memory is read and written as its `stored_type`.
class Emitter {
 public:
  explicit Emitter(DType index_type);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  virtual ~Emitter();

  DType index_type() const { return index_type_; }
  /// Says which i64 holds one of the sizes that a launch passes.
  void bind(Dim parameter, Expr value) { sizes_.emplace(parameter, value); }
  /// These two are computed once, on entry to the kernel.
  Expr size(Dim dim);
  Expr size_as_index(Dim dim);

  virtual Expr integer(int64_t value, DType dtype) = 0;
  virtual Expr real(double value) = 0;
  virtual std::optional<int64_t> known(Expr scalar) const = 0;

  virtual Expr unary(Unary op, Expr a) = 0;
  virtual Expr binary(Binary op, Expr a, Expr b) = 0;
  virtual Expr compare(Comparison op, Expr a, Expr b) = 0;
  /// The condition may be a scalar.
  virtual Expr select(Expr condition, Expr if_true, Expr if_false) = 0;
  virtual Expr multiply_add(Expr a, Expr b, Expr c) = 0;
  /// A float becomes an integer only if that can hold it.
  virtual Expr convert(Expr a, DType to) = 0;
  /// From a float to an integer of 32 or 64 bits, with 0 for a NaN.
  virtual Expr convert_saturating(Expr a, DType to) = 0;
  virtual Expr regroup(Expr a, DType as) = 0;
  virtual Expr look_up(std::span<const int8_t> table, Expr indices) = 0;

  // These give nothing where the machine has no better way than the language's own.
  virtual std::optional<Expr> extend_f16(Expr bits) = 0;
  virtual std::optional<Expr> round_to_f16(Expr /*value*/) { return std::nullopt; }
  /// `round_even(numbers) + zero` as u8, saturated, with 0 for a NaN.
  virtual std::optional<Expr> round_to_bytes(Expr /*numbers*/, int /*zero*/) { return std::nullopt; }

  virtual Expr splat(Expr scalar, int lanes) = 0;
  virtual Expr vector_of(const Exprs& scalars) = 0;
  virtual Expr lane(Expr vector, Expr index) = 0;
  virtual Expr pick_lanes(Expr a, Expr b, const std::vector<int>& picks) = 0;
  virtual Expr any(Expr conditions) = 0;

  virtual void branch(Expr condition, const Block& then, const Block& otherwise) = 0;
  virtual void loop_while(const std::function<Expr()>& condition, const Block& body) = 0;

  virtual Handle new_variable(DType dtype, int lanes) = 0;
  virtual Expr read(Handle variable, DType dtype, int lanes) = 0;
  virtual void write(Handle variable, Expr value) = 0;

  virtual Pointer on_stack(DType dtype, int64_t count) = 0;
  /// `count` elements, which are zero where `values` has run out.
  virtual Pointer table(const std::vector<double>& values, DType dtype, int64_t count) = 0;
  virtual Pointer advance(Pointer start, Expr elements) = 0;
  virtual Pointer select(Expr condition, Pointer if_true, Pointer if_false) = 0;
  virtual Expr load(Pointer from, const Lanes& lanes, bool keeps_order) = 0;
  virtual Expr gather(Pointer from, Expr offsets, const Lanes& lanes) = 0;
  virtual void store(Pointer to, Expr value, const Lanes& lanes) = 0;
  virtual void scatter(Pointer to, Expr offsets, Expr value, const Lanes& lanes) = 0;
  /// Atomically, and gives what was there.
  virtual Expr update(Pointer at, Atomic op, Expr value) = 0;
  virtual void prefetch(Pointer /*line*/) {}

 private:
  /// Emits straight-line code where it comes before all the rest.
  virtual Expr on_entry(const std::function<Expr()>& compute) = 0;

  const DType index_type_;
  std::unordered_map<Dim, Expr> sizes_, indices_;
  std::optional<DimFold<Expr>> fold_;
};

Emitter& emitter();

}  // namespace kiln::emit
