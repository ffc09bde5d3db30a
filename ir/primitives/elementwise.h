// Primitives whose operands all have the result's shape, and that work on each position alone.
#pragma once

#include "kiln/ir/op.h"

namespace kiln {

/// Integers wrap. Integer division truncates; dividing by zero fails the run, and so does its remainder.
/// `rem` has the dividend's sign. `min` and `max` pass a NaN on. `round` takes ties to even.
/// A shift by the width or more, or by a negative amount, shifts every bit out.
enum class Fn : uint8_t {
  neg,
  abs,
  floor,
  ceil,
  round,
  sqrt,
  exp,
  log,
  sin,
  cos,
  tanh,
  sigmoid,
  erf,
  gelu,
  add,
  sub,
  mul,
  div,
  rem,
  pow,
  min,
  max,
  equal,
  not_equal,
  less,
  less_equal,
  bit_not,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  select,  // (condition, if true, if false)
};
inline constexpr int fn_count = static_cast<int>(Fn::select) + 1;

struct FnInfo {
  enum class Domain : uint8_t { floats, numbers, integers, bits, any };  // bits: integers and bool

  std::string_view name;
  int arity;
  Domain domain;
  int cost;  // roughly, in vector instructions
  bool gives_bool = false;

  bool accepts(DType dtype) const;
};
const FnInfo& info(Fn fn);

struct Elementwise {
  Fn fn;

  std::string_view name() const { return info(fn).name; }
  static constexpr OpKind kind = OpKind::pointwise;
  static constexpr bool has_gradient = true;
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// Floats become integers by truncating and saturating, with NaN as 0. Integers wrap. Not zero is true.
struct Cast {
  DType to = DType::f32;

  static std::string_view name() { return "cast"; }
  static constexpr OpKind kind = OpKind::pointwise;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"to", &to}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// One position's result, in the widest type of the operands' kind; `bits` is their true width.
double apply(Fn fn, double a, double b, int bits = 64);
int64_t apply(Fn fn, int64_t a, int64_t b, int bits = 64);
uint64_t apply(Fn fn, uint64_t a, uint64_t b, int bits = 64);

}  // namespace kiln
