// Rounding to bytes, which follows nearly every product of a quantised model, in fewer instructions than its
// nodes would take one by one. The results are the same for every input.
#pragma once

#include "kiln/codegen/emit/expr.h"
#include "kiln/ir/graph.h"

namespace kiln::emit {

/// `cast(round(steps) + zero)`, from f32 to bytes, where the zero point is a known byte.
struct Quantizing {
  static std::optional<Quantizing> giving(const Value* bytes);
  /// The one behind `cast(cast(bytes) - zero)`, an f32 of bytes that are centred on their own zero point.
  static std::optional<Quantizing> undone_by(const Value* centred);

  Expr bytes(Expr steps_value) const;
  Expr centred(Expr steps_value) const;

  const Value* steps;
  int zero;
  DType dtype;

 private:
  Expr clamped(Expr steps_value) const;
};

}  // namespace kiln::emit
