#include "kiln/ir/analysis/kernel_body.h"

#include <algorithm>

#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/elementwise.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/round_rows.h"
#include "kiln/ir/primitives/scatter.h"

namespace kiln {

KernelBody::KernelBody(const Graph& graph) : graph(graph) {
  for (const Node* node : graph.nodes())
    if (is_anchor(node->op()) && !anchor) anchor = node;
  result = graph.outputs().front();
  if (result->made_by<RoundRows>() && result != anchor->result()) {
    rounding = result->producer();
    result = result->operand(0);
  }
  store = IndexMap::dense(result->shape());
  if (const auto* update = result->made_by<Update>()) {
    if (const Value* start = result->operand(0); !start->producer()) destination = start->index();
    store = update->map;
    tracks_range = update->tracks_range;
    result = result->operand(1);
  } else if (result->made_by<Scatter>()) {
    scatter = result->producer();
    destination = scatter->operand(0)->index();
    store = scatter->as<Scatter>()->map;
    result = scatter->operand(2);
  }
}

std::vector<const Node*> KernelBody::nodes_under(const Value* expression) const {
  std::vector<const Node*> found;
  const auto visit = [&](const Value* value) {
    const Node* node = value->producer();
    if (node && node != anchor && std::ranges::find(found, node) == found.end()) found.push_back(node);
  };
  visit(expression);
  size_t next = 0;
  while (next < found.size()) std::ranges::for_each(found[next++]->operands(), visit);
  return found;
}

std::vector<IndexMap> KernelBody::maps_under(const Value* expression) const {
  std::vector<IndexMap> maps;
  for (const Node* node : nodes_under(expression)) {
    const Node* user = node->result()->only_user();
    if (user && user->as<Unpack>()) continue;
    if (const auto* view = node->as<View>()) maps.push_back(view->map);
    if (const auto* gather = node->as<Gather>()) maps.push_back(gather->map);
    if (const auto* iota = node->as<Iota>()) maps.push_back({iota->shape, iota->strides, iota->offset});
  }
  return maps;
}

std::vector<IndexMap> KernelBody::result_maps() const { return joined(maps_under(result), {store}); }

int KernelBody::gathers_along(const Value* expression, int64_t axis) const {
  return std::ranges::count_if(nodes_under(expression), [&](const Node* node) {
    return node->as<Gather>() && std::ranges::any_of(maps_under(node->operand(1)), [&](const IndexMap& map) {
             return map.strides[axis] != 0;
           });
  });
}

int KernelBody::cost_of(const Value* expression) const {
  int cost = 0;
  for (const Node* node : nodes_under(expression))
    cost += node->as<Elementwise>() ? info(node->as<Elementwise>()->fn).cost : 1;
  return cost;
}

bool KernelBody::may_overwrite(int input) const {
  const Value* value = graph.inputs()[input];
  if (destination) return input == destination && value->use_count() == 1;
  if (rounding || size_of(value->dtype()) != size_of(result->dtype())) return false;
  // A row kernel has read a whole row before it writes any of it. Other anchors read all over.
  std::vector<const Node*> read_elsewhere;
  if (anchor && !anchor->as<Softmax>() && !anchor->as<Normalize>())
    for (const Value* operand : anchor->operands())
      read_elsewhere = joined(read_elsewhere, nodes_under(operand));
  return std::ranges::all_of(value->users(), [&](const Node* user) {
    return user->as<View>() && user->as<View>()->map == store &&
           std::ranges::find(read_elsewhere, user) == read_elsewhere.end();
  });
}

std::vector<const Node*> KernelBody::fallible_nodes() const {
  std::vector<const Node*> found;
  std::ranges::copy_if(graph.nodes(), std::back_inserter(found), [](const Node* node) {
    return node->as<Gather>() || node->as<Scatter>() || may_divide_by_zero(*node);
  });
  return found;
}

const Value* unpacked_leaf(const Value* weights) {
  // Decoding takes a few steps. The bound keeps the search out of a long computation.
  constexpr size_t most_values = 64;
  std::vector<const Value*> values{weights};
  for (size_t next = 0; next < std::min(values.size(), most_values); ++next) {
    const Node* node = values[next]->producer();
    if (node && node->as<Unpack>()) return values[next];
    if (node && node->as<Gather>()) values.push_back(node->operand(1));
    if (node && is_pointwise(node->op()))
      values.insert(values.end(), node->operands().begin(), node->operands().end());
  }
  return nullptr;
}

StridedOperand::StridedOperand(const Value* operand) {
  if (operand->made_by<Dequantize>() || operand->made_by<Cast>() ||
      (operand->producer() && unpacks(operand->producer()->op())))
    operand = operand->operand(0);
  if (!operand->made_by<View>()) throw std::logic_error("this operand of a kernel must be a plain view");
  base = operand->operand(0);
  map = operand->made_by<View>()->map;
}

}  // namespace kiln
