#pragma once

#include "kiln/ir/primitives/movement.h"

namespace kiln {

/// A literal as an arrangement of the elements of another, which is no view.
struct Arrangement {
  Literal base;
  IndexMap map;

  bool operator==(const Arrangement&) const = default;
};

inline Arrangement arrangement_of(const Literal& literal) {
  if (const Op* op = literal.op(); op && is_view(*op)) {
    const Arrangement inner = arrangement_of(literal.operands().front());
    if (const auto map = map_through(*op, inner.map)) return {inner.base, *map};
  }
  return {literal, IndexMap::dense(literal.type().shape)};
}

}  // namespace kiln
