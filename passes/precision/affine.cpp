#include "kiln/passes/precision/affine.h"

#include <algorithm>

#include "kiln/ir/primitives/widen.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/views.h"

namespace kiln {
namespace {

/// `base`, seen through the views that lead to `like`.
Value* viewed_as(const Builder& build, const Value* like, Value* base) {
  const Node* view = like->producer();
  if (!view || !is_view(view->op())) return base;
  return build.add_unfolded(view->op(), {viewed_as(build, like->operand(0), base)});
}

/// A parameter without its repeats; null if it varies along any of the `summed` axes.
Value* without_repeats(const Builder& build, Value* parameter, const Ints& summed) {
  Value* base = before_views(parameter);
  if (base->type().elements() == 1) return build.reshape(base, Shape(parameter->rank(), 1));
  auto map = map_of_views(parameter);
  if (!map || std::ranges::any_of(summed, [&](int64_t axis) { return map->strides[axis] != 0; }))
    return nullptr;
  for (size_t axis = 0; axis < map->shape.size(); ++axis)
    if (map->strides[axis] == 0) map->shape[axis] = 1;
  return build.add(View{*map}, {base});
}

bool has_byte_for_zero(const Affine& affine) {
  const Value* origin = strip_views(affine.zero);
  if (origin->made_by<Cast>()) return origin->operand(0)->dtype() == affine.bytes->dtype();
  const auto zeros = known_array(affine.zero);
  const int64_t lowest = affine.bytes->dtype() == DType::i8 ? -128 : 0;
  return zeros && std::ranges::all_of(zeros->values<int64_t>(),
                                      [&](int64_t zero) { return zero >= lowest && zero < lowest + 256; });
}

}  // namespace

std::optional<Affine> match_affine(const Builder& build, Value* operand, const Ints& summed) {
  const auto parameter = [&](Value* whole) {
    return without_repeats(build, viewed_as(build, operand, whole), summed);
  };
  const Value* scaled = before_views(operand);
  const bool has_scale = operand->dtype() == DType::f32;
  if (has_scale && !(is_call(scaled, Fn::mul) && scaled->operand(0)->made_by<Cast>())) return std::nullopt;
  const Value* centred = has_scale ? scaled->operand(0)->operand(0) : scaled;
  const Value* widened = is_call(centred, Fn::sub) ? centred->operand(0) : centred;
  if (!widened->made_by<Widen>() || size_of(widened->operand(0)->dtype()) != 1) return std::nullopt;

  const Affine affine{viewed_as(build, operand, widened->operand(0)),
                      widened == centred ? build.filled({DType::i32, Shape(operand->rank(), 1)}, 0)
                                         : parameter(centred->operand(1)),
                      has_scale ? parameter(scaled->operand(1)) : nullptr};
  return affine.zero && (affine.scale || !has_scale) && has_byte_for_zero(affine) ? std::optional(affine)
                                                                                  : std::nullopt;
}

Value* combine(const Builder& build, Fn fn, Value* a, Value* b) {
  Shape shape = a->shape();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 1) shape[axis] = b->shape()[axis];
  return build.add(fn, {build.broadcast(a, shape), build.broadcast(b, shape)});
}

bool is_zero(const Value* value) {
  const auto numbers = known_array(value);
  return numbers && std::ranges::all_of(numbers->values<int64_t>(), [](int64_t x) { return x == 0; });
}

}  // namespace kiln
