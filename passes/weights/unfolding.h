// Undoes constant folding where it has made weights wider. A folded constant remembers its recipe, such as
// `(cast(codes) - zero) * scale`. A kernel that follows the recipe itself gets the very same numbers, and the
// file holds only the codes.
#pragma once

#include "kiln/ir/builder.h"

namespace kiln {

/// How the leaves of a recipe are read. Each comes as a value of the constant's own shape.
struct Leaves {
  /// The one leaf that has an element for each weight, in a narrower type. It is a constant.
  std::function<Value*(Value*)> codes;
  /// Scales and zero points, which are repeated. Null gives up.
  std::function<Value*(Value*)> parameter = std::identity{};
};

/// The constant as a pointwise expression of its leaves; null if it has no such form. Either way, this may
/// leave dead nodes behind.
Value* unfold(const Builder& build, const Literal& constant, const Leaves& leaves);

}  // namespace kiln
