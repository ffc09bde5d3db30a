#include <algorithm>
#include <ranges>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/passes/axis_slice.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

std::optional<AxisSlice> as_cut(const Node& node) {
  const auto* slice = node.as<Slice>();
  for (int64_t axis = 0; slice && axis < node.result()->rank(); ++axis) {
    const AxisSlice cut{axis, slice->starts[axis], slice->shape[axis], slice->steps[axis]};
    if (cut.size != node.operand(0)->shape()[axis] && Op(cut.of(node.operand(0)->shape())) == node.op())
      return cut;
  }
  return std::nullopt;
}

/// The cut of `shape` that picks the elements that `wanted` does, in the same order.
std::optional<AxisSlice> equivalent_cut(const Shape& shape, const IndexMap& wanted) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Dim inner = product(part(shape, axis + 1)), outer = product(part(shape, 0, axis));
    const Dim start = floor_div(wanted.offset, inner), size = floor_div(product(wanted.shape), inner * outer);
    const Dim spread = floor_div(shape[axis], size);
    for (const int64_t step : {int64_t{1}, spread.is_constant() ? spread.constant() : 1}) {
      const AxisSlice cut{axis, start, size, step};
      const bool fits =
          provably_at_most(0, start) && provably_at_most(start + (size - 1) * step + 1, shape[axis]);
      if (fits && step > 0 && size * inner * outer == product(wanted.shape) &&
          cut.of(IndexMap::dense(shape)).reshaped(wanted.shape) == wanted)
        return cut;
    }
  }
  return std::nullopt;
}

/// Taking one known index is a slice.
Value* slice_for_gather(const Builder& build, const Node& node) {
  const auto* gather = node.as<Gather>();
  const auto scalar = gather ? known_scalar(node.operand(1)) : std::nullopt;
  if (!scalar) return nullptr;
  const int64_t given = scalar->values<int64_t>()[0];
  const Dim index = given < 0 && gather->wraps ? gather->limit + given : given;
  if (!provably_at_most(0, index) || !provably_at_most(index + 1, gather->limit)) return nullptr;
  const Shape& shape = node.operand(0)->shape();
  const auto cut = equivalent_cut(
      shape, {gather->map.shape, gather->map.strides, gather->map.offset + index * gather->stride});
  return cut ? build.add(cut->of(shape), {node.operand(0)}) : nullptr;
}

/// Computes only the cut of the node's result, from cuts of its operands.
Value* compute_cut(const Builder& build, const Node& node, const AxisSlice& cut) {
  const Shape& shape = node.result()->shape();
  const int64_t rows = std::ssize(shape) - 2;
  Values operands = node.operands();
  // Nothing may come between a product and what unpacks its operand.
  if (node.as<Matmul>() && operands[0]->producer() && unpacks(operands[0]->producer()->op())) return nullptr;
  const auto cut_operand = [&](size_t i, AxisSlice part) {
    operands[i] = build.add(part.of(operands[i]->shape()), {operands[i]});
  };

  if (node.as<Reshape>()) {
    const auto same = equivalent_cut(operands[0]->shape(), cut.of(IndexMap::dense(shape)));
    if (same) cut_operand(0, *same);
    return same ? build.reshape(operands[0], cut.of(shape).shape) : nullptr;
  }
  if (const auto* transpose = node.as<Transpose>()) {
    cut_operand(0, cut.on(transpose->permutation[cut.axis]));
  } else if (is_pointwise(node.op()) ||
             (node.op().row_axes() && !contains(*node.op().row_axes(), cut.axis))) {
    for (size_t i = 0; i < operands.size(); ++i) cut_operand(i, cut);
  } else if (node.as<Matmul>() && cut.axis == rows) {
    cut_operand(0, cut);
  } else if (const auto* attention = node.as<Attention>(); attention && cut.axis == rows &&
                                                           !attention->is_ragged &&
                                                           (!attention->causal || cut.step == 1)) {
    for (size_t i = 0; i < operands.size(); ++i)
      if (i != 1 && i != 2) cut_operand(i, cut);
    Attention later = *attention;
    if (later.causal) later.diagonal += cut.start;
    return build.add(later, operands);
  } else {
    return nullptr;
  }
  return build.add(node.op(), operands);
}

}  // namespace

bool hoist_slices(Graph& graph) {
  bool changed = rewrite(graph, slice_for_gather);
  const std::vector<Node*> nodes = graph.snapshot();
  Shape undefined;  // the symbols that get their values only from here on
  for (const Node* node : nodes | std::views::reverse) {
    undefined = joined(std::move(undefined), defined_symbols(node->op()));
    if (node->is_erased() || node->results().size() != 1 || node->result()->is_output()) continue;
    const std::vector<Node*> users = node->result()->users();
    const auto cut = users.empty() ? std::nullopt : as_cut(*users.front());
    if (!cut || !std::ranges::all_of(users, [&](const Node* user) { return as_cut(*user) == cut; })) continue;
    if (mentions(cut->start, undefined) || mentions(cut->size, undefined)) continue;
    Value* smaller = compute_cut(Builder(graph, *node), *node, *cut);
    for (const Node* user : smaller ? users : std::vector<Node*>{}) graph.replace(user->result(), smaller);
    changed = changed || smaller;
  }
  return changed;
}

}  // namespace kiln
