// The representation behind Dim. Only Dim's own sources use it.
#pragma once

#include "kiln/ir/shape/dim.h"

namespace kiln {

struct Polynomial {
  int64_t constant = 0;
  std::vector<Term> terms;

  static Polynomial of(Dim dim);
  /// Sorts the terms, merges like ones and interns the result.
  Dim intern() &&;

  /// The one shared copy of `atom`, as an expression.
  static Dim intern(Atom atom);
  /// The atom that `dim` is, with nothing multiplied or added; else null.
  static const Atom* lone_atom(Dim dim);
};

/// The symbols and numbers in its text, apart from coefficients.
int64_t leaves_of(Dim dim);

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

/// Interval arithmetic.
Bounds apply(DimOp op, Bounds a, Bounds b);
int64_t apply(DimOp op, int64_t a, int64_t b);

}  // namespace kiln
