#include "kiln/passes/weights/unfolding.h"

#include <algorithm>
#include <utility>

#include "kiln/ir/primitives/indexing.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Codes of two bits are stored four to a byte. Scales serve at least sixteen weights each.
constexpr int64_t most_codes_in_an_element = 4;

/// A map that also moves by `stride` each time that its position, which is a map of its own, passes a block.
struct BlockedMap {
  IndexMap map, positions;
  Dim block = 1, stride = 0;

  std::optional<BlockedMap> through(const Op& view) const {
    const auto next = map_through(view, map), next_positions = map_through(view, positions);
    if (next && next_positions) return BlockedMap{*next, *next_positions, block, stride};
    return view.as<Reshape>() && block == 1 ? joined_with_repeats(view.as<Reshape>()->shape) : std::nullopt;
  }

  /// A reshape that joins an axis with the repeats of its elements gives each block of weights its scale.
  std::optional<BlockedMap> joined_with_repeats(const Shape& shape) const {
    for (size_t repeats = 0; repeats < map.shape.size(); ++repeats)
      for (int64_t axis = 0; map.strides[repeats] == 0 && axis < std::ssize(shape); ++axis) {
        const Dim size = map.shape[repeats], count = floor_div(shape[axis], size);
        const Shape split = joined(joined(part(shape, 0, axis), {count, size}), part(shape, axis + 1));
        const auto apart = size != 1 && count * size == shape[axis] ? map.reshaped(split) : std::nullopt;
        if (!apart || apart->strides[axis + 1] != 0) continue;
        Shape along_axis(shape.size());
        along_axis[axis] = 1;
        const Shape strides = joined(part(apart->strides, 0, axis), part(apart->strides, axis + 1));
        return BlockedMap{{shape, strides, map.offset}, {shape, along_axis, 0}, size, apart->strides[axis]};
      }
    return std::nullopt;
  }
};

/// Gathers from a table whose last axis is that of the weights, so that a vector of them takes one load.
Value* repeated_in_blocks(const Builder& build, Value* base, const BlockedMap& blocks) {
  const auto& [shape, along_axis, first] = blocks.positions;
  const auto axis = std::ranges::find(along_axis, Dim(1)) - along_axis.begin();
  if (first != 0 || axis + 1 >= std::ssize(shape) ||
      std::ranges::count(along_axis, Dim(0)) + 1 != std::ssize(shape) || blocks.map.strides[axis] != 0)
    return nullptr;
  IndexMap distinct = blocks.map;
  for (size_t i = 0; i < shape.size(); ++i)
    if (distinct.strides[i] == 0) distinct.shape[i] = 1;
  distinct.shape[axis] = ceil_div(shape[axis], blocks.block);
  distinct.strides[axis] = blocks.stride;
  Value* table = build.add(View{distinct}, {base});
  if (!table->made_by<Constant>()) return nullptr;

  Gather gather{{shape, IndexMap::dense(distinct.shape).strides, 0}, 0, distinct.shape[axis], false, true};
  std::swap(gather.stride, gather.map.strides[axis]);
  Value* positions = build.add_unfolded(Iota{shape, along_axis, 0}, {});
  Value* block = build.filled(positions->type(), blocks.block.constant());
  return build.add_unfolded(gather, {table, build.add_unfolded(Elementwise{Fn::div}, {positions, block})});
}

class Unfolding {
 public:
  Unfolding(const Builder& build, const TensorType& whole, const Leaves& leaves)
      : build_(build), whole_(whole), leaves_(leaves) {}

  /// `literal`, seen through `views` in turn.
  Value* expression(const Literal& literal, const std::vector<Op>& views) {
    const bool is_bulk = is_near_whole(literal.source_elements());
    if (is_bulk && size_of(literal.type().dtype) < size_of(whole_.dtype)) return codes(literal, views);
    const Op* op = literal.op();
    if (!is_near_whole(literal.type().elements().constant())) return parameter(literal, views);
    if (op && is_view(*op)) return expression(literal.operands().front(), joined({*op}, views));
    if (!op || !is_pointwise(*op)) return is_bulk ? nullptr : parameter(literal, views);
    Values operands;
    for (const Literal& operand : literal.operands())
      if (!operands.emplace_back(expression(operand, views))) return nullptr;
    return build_.add_unfolded(*op, operands);
  }

  bool has_codes() const { return has_codes_; }

 private:
  bool is_near_whole(int64_t elements) const {
    return elements * most_codes_in_an_element >= whole_.elements().constant();
  }

  Value* codes(const Literal& literal, const std::vector<Op>& views) {
    if (std::exchange(has_codes_, true)) return nullptr;
    Value* value = build_.constant(literal);
    for (const Op& view : views) value = build_.add(view, {value});
    return value->made_by<Constant>() ? leaves_.codes(value) : nullptr;
  }

  Value* parameter(const Literal& literal, const std::vector<Op>& views) const {
    Value* base = build_.constant(literal);
    std::optional<BlockedMap> at{{IndexMap::dense(base->shape()), {base->shape(), Shape(base->rank()), 0}}};
    for (const Op& view : views)
      if (at = at->through(view); !at) return nullptr;
    Value* repeated =
        at->block == 1 ? build_.add_unfolded(View{at->map}, {base}) : repeated_in_blocks(build_, base, *at);
    return repeated ? leaves_.parameter(repeated) : nullptr;
  }

  const Builder& build_;
  const TensorType& whole_;
  const Leaves& leaves_;
  bool has_codes_ = false;
};

}  // namespace

Value* unfold(const Builder& build, const Literal& constant, const Leaves& leaves) {
  const DType dtype = constant.type().dtype;
  if (dtype != DType::f32 && !is_half(dtype)) return nullptr;
  Unfolding unfolding(build, constant.type(), leaves);
  Value* expression = unfolding.expression(constant, {});
  return unfolding.has_codes() ? expression : nullptr;
}

}  // namespace kiln
