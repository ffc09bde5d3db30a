// Dynamic quantisation needs the range of a whole tensor. Instead of two more passes over it, the kernel that
// makes the tensor keeps track of that range as it stores each element.

#include <algorithm>

#include "kiln/ir/primitives/rows.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// The node that gives `min(the least of x, 0)`, or the same for the largest.
const Node* end_of_range(const Value* x, Reduction reduction) {
  for (const Node* user : x->users()) {
    const auto* reduce = user->as<Reduce>();
    if (!reduce || reduce->reduction != reduction || user->result()->type().elements() != 1) continue;
    const Node* next = user->result()->only_user();
    if (next && next->as<Reshape>()) next = next->result()->only_user();
    const auto with_zero = next && next->as<Elementwise>()
                               ? match_with_number(next->result(), combiner(reduction))
                               : std::nullopt;
    if (with_zero && with_zero->number == 0) return next;
  }
  return nullptr;
}

/// Any other value lies in memory already, and tracking its range would copy it.
bool is_computed(const Value* x) {
  const Node* maker = strip_views(x)->producer();
  return maker && (is_pointwise(maker->op()) || is_anchor(maker->op())) && !x->is_output();
}

void track(Graph& graph, Node& maker, const Node& low, const Node& high) {
  Value* x = maker.result();
  const Builder build(graph, maker);
  const Dim count = x->type().elements();
  Value* buffer = build.add(Empty{DType::f32, {count + 2}});
  buffer = build.add(Update{{{2}, {1}, count}}, {buffer, build.filled({DType::f32, {2}}, 0)});
  buffer = build.add_unfolded(Update{IndexMap::dense(x->shape()), true},
                              {buffer, build.add_unfolded(maker.op(), maker.operands())});
  const auto bound = [&](const Node& end, Dim position) {
    return build.reshape(build.slice(buffer, 0, position, 1), end.result()->shape());
  };
  // All is built first, since replacing may erase the node before which the builder adds.
  Value *least = bound(low, count), *largest = bound(high, count + 1);
  graph.replace(x, build.add(View{IndexMap::dense(x->shape())}, {buffer}));
  graph.replace(low.result(), least);
  graph.replace(high.result(), largest);
}

}  // namespace

bool track_ranges(Graph& graph) {
  bool changed = false;
  for (Node* node : graph.snapshot()) {
    if (node->is_erased() || node->results().size() != 1 || node->result()->dtype() != DType::f32) continue;
    const Node* low = end_of_range(node->result(), Reduction::min);
    const Node* high = low ? end_of_range(node->result(), Reduction::max) : nullptr;
    if (!high || !is_computed(node->result())) continue;
    track(graph, *node, *low, *high);
    changed = true;
  }
  return changed;
}

}  // namespace kiln
