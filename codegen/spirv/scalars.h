// SPIR-V's instructions on single numbers. A GPU has no vector registers, so the emitter keeps each lane
// apart.
#pragma once

#include "kiln/codegen/emit/emitter.h"
#include "kiln/codegen/spirv/module.h"

namespace kiln::spirv {

struct Scalar {
  DType dtype;
  Id id = 0;  // none for a constant, so that a literal declares no type that nothing uses
  std::optional<int64_t> integer;  // of a constant that is an integer or a bool
  double real = 0;                 // of any other constant
  int low_zeros = 0;               // bits that are known to be zero, which prove an address aligned
  /// The word that it was cut from, and at which bit, so that joining the pieces again costs nothing.
  Id whole = 0;
  int bit_in_whole = 0;
};
using Scalars = std::vector<Scalar>;

/// Folds what is known of integers, since the kernel language branches on that as it emits.
class Arithmetic {
 public:
  explicit Arithmetic(Module& module) : module_(module) {}

  static Scalar constant(int64_t value, DType dtype);
  Id id_of(const Scalar& scalar);
  Scalar apply(spv::Op op, DType result, const Scalars& operands);
  Scalar apply_glsl(uint32_t function, DType result, const Scalars& operands);
  /// Keeps the driver from fusing or reordering the instruction that gave it.
  Scalar as_written(Scalar result);

  Scalar unary(emit::Unary op, const Scalar& a);
  Scalar binary(emit::Binary op, const Scalar& a, const Scalar& b);
  Scalar compare(emit::Comparison op, const Scalar& a, const Scalar& b);
  Scalar select(const Scalar& condition, const Scalar& if_true, const Scalar& if_false);
  Scalar convert(const Scalar& a, DType to);
  Scalars regroup(const Scalars& pieces, DType as);

 private:
  Words ids_of(const Scalars& scalars);
  Scalar logical(emit::Binary op, const Scalar& a, const Scalar& b);
  Scalar floating(emit::Binary op, const Scalar& a, const Scalar& b);
  Scalar integral(emit::Binary op, const Scalar& a, const Scalar& b);
  Scalar bitcast(Scalar a, DType as);
  Scalar join(std::span<const Scalar> pieces, DType as);

  Module& module_;
};

}  // namespace kiln::spirv
