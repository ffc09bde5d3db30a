#pragma once

#include "kiln/codegen/emit/expr.h"

namespace kiln::emit {

/// Unsigned integers in the order of the values, with the zeros equal and NaN last.
inline Expr ascending_key(Expr value, DType key_type) {
  const Expr middle = convert(1, key_type) << (8 * size_of(key_type) - 1);
  if (!is_float(value.dtype())) {
    const Expr key = convert(value, key_type);
    return is_signed_integer(value.dtype()) ? key ^ middle : key;
  }
  const Expr bits = reinterpret(value, key_type), magnitude = bits & ~middle;
  return select(not_equal(value, value), -1, select(bits < middle, middle + magnitude, middle - magnitude));
}

}  // namespace kiln::emit
