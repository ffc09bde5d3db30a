#include <algorithm>

#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// The transpose of a dense tensor of `shape` that `map` is, if it is one.
std::optional<Ints> as_permutation(const IndexMap& map, const Shape& shape) {
  if (map.offset != 0 || map.shape.size() != shape.size()) return std::nullopt;
  const IndexMap dense = IndexMap::dense(shape);
  Ints permutation;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Ints axes = first_axes(std::ssize(shape));
    const auto source = std::ranges::find_if(axes, [&](int64_t candidate) {
      return !contains(permutation, candidate) && shape[candidate] == map.shape[axis] &&
             dense.strides[candidate] == map.strides[axis];
    });
    if (source == axes.end()) return std::nullopt;
    permutation.push_back(*source);
  }
  return permutation;
}

/// The shape to give a tensor so that broadcasting it reads as `map` does, if there is one.
std::optional<Shape> as_broadcast(IndexMap map, Dim elements) {
  for (size_t axis = 0; axis < map.shape.size(); ++axis)
    if (map.strides[axis] == 0) map.shape[axis] = 1;
  return map.is_dense() && product(map.shape) == elements ? std::optional(map.shape) : std::nullopt;
}

/// Replaces the `steps` views that lead from `base` to `node` with fewer, or with a plainer kind.
Value* shorten(const Builder& build, const Node& node, Value* base, const IndexMap& map, size_t steps) {
  if (const auto shape = as_broadcast(map, base->type().elements())) {
    const bool is_as_written =
        steps == 1 ? node.as<Reshape>() || node.as<Broadcast>()
                   : steps == 2 && node.as<Broadcast>() && node.operand(0)->made_by<Reshape>();
    if (!is_as_written) return build.broadcast(build.reshape(base, *shape), map.shape);
  }
  const auto permutation = steps > 1 ? as_permutation(map, base->shape()) : std::nullopt;
  return permutation ? build.transpose(base, *permutation) : nullptr;
}

Value* shorten_chain(const Builder& build, const Node& node) {
  constexpr size_t longest = 4;
  std::vector<const Node*> chain{&node};
  while (chain.size() < longest && chain.front()->operand(0)->producer() &&
         is_view(chain.front()->operand(0)->producer()->op()))
    chain.insert(chain.begin(), chain.front()->operand(0)->producer());
  for (; !chain.empty(); chain.erase(chain.begin())) {
    Value* base = chain.front()->operand(0);
    std::optional<IndexMap> map = IndexMap::dense(base->shape());
    for (const Node* view : chain) map = map ? map_through(view->op(), *map) : std::nullopt;
    if (Value* shorter = map ? shorten(build, node, base, *map, chain.size()) : nullptr) return shorter;
  }
  return nullptr;
}

Value* simplify_view(const Builder& build, const Node& node) {
  if (node.as<Concat>() && node.operands().size() == 1) return node.operand(0);
  if (node.as<Pad>() && node.result()->shape() == node.operand(0)->shape()) return node.operand(0);
  if (!is_view(node.op())) return nullptr;
  Value* operand = node.operand(0);
  const Shape& shape = node.result()->shape();
  if (shape == operand->shape() && map_through(node.op(), IndexMap::dense(shape)) == IndexMap::dense(shape))
    return operand;
  if (node.as<Reshape>() && operand->made_by<Reshape>()) return build.reshape(operand->operand(0), shape);
  if (Value* shorter = shorten_chain(build, node)) return shorter;
  // Broadcasts go last, where pointwise rules can see what they repeat.
  if (const auto* transpose = node.as<Transpose>(); transpose && operand->made_by<Broadcast>())
    return build.broadcast(build.transpose(operand->operand(0), transpose->permutation), shape);
  return nullptr;
}

}  // namespace

bool simplify_views(Graph& graph) { return rewrite(graph, simplify_view); }

}  // namespace kiln
