// Padding by reflecting, repeating or wrapping is a gather along each axis, most of which only copies. Here
// the operand's kernel writes into the padded buffer instead, and small gathers then fill the borders from
// there.

#include <algorithm>
#include <functional>

#include "kiln/ir/primitives/indexing.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

/// Below this, launching the borders' kernels costs more than copying.
constexpr int64_t fewest_elements = 1 << 16;

/// A gather that takes all of an axis in order, from position `before` of its result on.
struct Extension {
  const Node* gather;
  int64_t axis;
  Dim before;
};

std::optional<Dim> where_all_are_in_order(const Value* indices, Dim size) {
  if (indices->made_by<Concat>() && indices->rank() == 1) {
    Dim before = 0;
    for (const Value* piece : indices->producer()->operands()) {
      const auto* iota = piece->made_by<Iota>();
      if (iota && iota->shape == Shape{size} && iota->strides == Shape{1} && iota->offset == 0) return before;
      before += piece->shape()[0];
    }
  }
  if (!indices->made_by<Constant>() || !size.is_constant()) return std::nullopt;
  const Ints all = known_array(indices)->values<int64_t>(), in_order = first_axes(size.constant());
  const auto found =
      std::search(all.begin(), all.end(), std::boyer_moore_searcher(in_order.begin(), in_order.end()));
  return found == all.end() ? std::nullopt : std::optional<Dim>(found - all.begin());
}

std::optional<Extension> as_extension(const Value* value) {
  const auto* gather = value->made_by<Gather>();
  const auto axis = gather ? gather->axis_in(value->operand(0)->shape()) : std::nullopt;
  if (!axis) return std::nullopt;
  const Value* spread = before_broadcast(value->operand(1));
  const Value* indices = spread->made_by<Reshape>() ? spread->operand(0) : spread;
  const Dim length = value->shape()[*axis];
  if (spread->shape()[*axis] != length || indices->type().elements() != length ||
      typical_value(length) > 2 * typical_value(gather->limit))
    return std::nullopt;
  const auto before = where_all_are_in_order(indices, gather->limit);
  return before ? std::optional(Extension{value->producer(), *axis, *before}) : std::nullopt;
}

/// Fills both borders along one axis of the part of `whole` that the extension's result is.
Value* fill_borders(const Builder& build, Value* whole, const Extension& extension, const Shape& starts) {
  const auto& [node, axis, before] = extension;
  const Gather& gather = *node->as<Gather>();
  const Dim after = before + gather.limit;
  for (const auto& [first, count] : {std::pair{Dim(0), before}, {after, gather.map.shape[axis] - after}}) {
    if (count == 0) continue;
    Shape corner = starts, shape = gather.map.shape;
    shape[axis] = count;
    corner[axis] = before;
    Gather border = gather;
    border.line.clear();
    border.map = block_of(whole->shape(), corner, shape);
    border.map.strides[axis] = 0;
    border.stride = IndexMap::dense(whole->shape()).strides[axis];
    Value* values = build.add(border, {whole, build.slice(node->operand(1), axis, first, count)});
    corner[axis] = first;
    whole = build.add(Update{block_of(whole->shape(), corner, shape)}, {whole, values});
  }
  return whole;
}

Value* extend(const Builder& build, const Node& node) {
  if (!node.as<Gather>() || typical_value(node.result()->type().elements()) < fewest_elements) return nullptr;
  // The last of a chain does it for them all.
  if (const Node* user = node.result()->only_user();
      user && user->as<Gather>() && as_extension(user->result()))
    return nullptr;
  std::vector<Extension> chain;
  Value* source = node.result();
  Shape starts(source->rank());
  for (auto next = as_extension(source); next && (chain.empty() || source->only_user());
       next = as_extension(source)) {
    if (std::ranges::count(chain, next->axis, &Extension::axis) > 0) break;
    chain.insert(chain.begin(), *next);
    starts[next->axis] = next->before;
    source = source->operand(0);
  }
  if (chain.empty()) return nullptr;
  const TensorType& type = node.result()->type();
  Value* whole = build.add(Update{block_of(type.shape, starts, source->shape())},
                           {build.add(Empty{type.dtype, type.shape}), source});
  for (const Extension& extension : chain) {
    starts[extension.axis] = 0;
    whole = fill_borders(build, whole, extension, starts);
  }
  return whole;
}

}  // namespace

bool extend_in_place(Graph& graph) { return rewrite(graph, extend); }

}  // namespace kiln
