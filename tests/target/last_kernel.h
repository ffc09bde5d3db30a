#pragma once

#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/text.h"
#include "kiln/passes/passes.h"
#include "kiln/target/targets.h"

namespace kiln {

/// The body of the kernel that gives the graph's output.
inline Body last_kernel(const std::string& text) {
  Graph graph = std::move(parse_module(text).entries[0].graph);
  pack_operands(graph, Targets());
  fuse(graph);
  return graph.outputs()[0]->made_by<Fused>()->body;
}

inline const std::string product_text =
    "graph(%x: f32[rows,depth], %w: f32[depth,columns]) {\n%y = matmul %x, %w\nreturn %y\n}";

}  // namespace kiln
