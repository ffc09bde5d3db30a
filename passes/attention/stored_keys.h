#pragma once

#include "kiln/ir/builder.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln {

/// Whether it is the f32 numbers of halves or of blocks.
bool is_widened_cache(const Value* value);

/// Keys or values that are views of a stored tensor, which may be widened on the way.
struct StoredKeys {
  /// Nothing if no index map says where they lie.
  static std::optional<StoredKeys> of(Value* keys);

  /// The same numbers, as one view that is then widened.
  Value* read(const Builder& build) const;

  Value* base;
  IndexMap map;  // of its elements, which may be blocks
  bool is_widened = false;
};

}  // namespace kiln
