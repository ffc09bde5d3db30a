// Looking and moving through chains of views.
#pragma once

#include "kiln/ir/builder.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln {

/// Where the elements of `value` lie in `strip_views(value)`, or in whatever `start` maps that to; nothing if
/// no index map says that.
inline std::optional<IndexMap> map_of_views(const Value* value, const std::optional<IndexMap>& start = {}) {
  const Node* view = value->producer();
  if (!view || !is_view(view->op())) return start.value_or(IndexMap::dense(value->shape()));
  const auto inner = map_of_views(value->operand(0), start);
  return inner ? map_through(view->op(), *inner) : std::nullopt;
}

/// `strip_views`, for a value that is to be used.
inline Value* before_views(Value* value) {
  while (value->producer() && is_view(value->producer()->op())) value = value->operand(0);
  return value;
}

/// Casts before the views that lead to `x`, where the cast can be part of the kernel that makes the value.
inline Value* cast_before_views(const Builder& build, Value* x, DType dtype) {
  const Node* view = x->producer();
  if (!view || !is_view(view->op()) || view->as<Slice>() || view->as<View>()) return build.cast(x, dtype);
  return build.add(view->op(), {cast_before_views(build, x->operand(0), dtype)});
}

}  // namespace kiln
