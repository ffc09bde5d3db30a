#include "kiln/ir/primitives/replicas.h"
#include "kiln/ir/primitives/streams.h"
#include "kiln/passes/distribution/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {

bool drop_collectives(Graph& graph) {
  bool changed = false;
  for (Node* node : graph.snapshot()) {
    if (node->is_erased() || !(node->as<Exchange>() || node->as<ReplicaIndex>())) continue;
    const Builder build(graph, *node);
    for (Value* result : node->results())
      if (result->use_count() > 0)
        graph.replace(result, node->operands().empty()
                                  ? build.filled(result->type(), 0)
                                  : build.reshape(node->operand(result->index()), result->shape()));
    if (!node->is_erased()) graph.erase(node);
    changed = true;
  }
  return changed;
}

bool drop_stage_marks(Graph& graph) { return drop_marks<StageCopy>(graph); }

bool drop_checkpoints(Graph& graph) { return drop_marks<Checkpoint>(graph); }

}  // namespace kiln
