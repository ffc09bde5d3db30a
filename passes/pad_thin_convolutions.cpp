#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/padding.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {

bool pad_thin_convolutions(Graph& graph) {
  return rewrite(graph, [](const Builder& build, const Node& node) -> Value* {
    constexpr int64_t thickest = 16;
    const auto* padded = node.as<Conv>();
    if (!padded || !padded->window.is_padded()) return nullptr;
    Value* filter = node.operand(1);
    if (padded->is_depthwise(filter->shape()) || filter->shape()[padded->window.rank()].constant() > thickest)
      return nullptr;

    const bool is_widened = node.operand(0)->made_by<Widen>() != nullptr;
    Value* input = is_widened ? node.operand(0)->operand(0) : node.operand(0);
    input = build.add(padding_of(padded->window), {input, build.filled({input->dtype(), {}}, 0)});
    Conv conv = *padded;
    conv.window.pad_before = conv.window.pad_after = Shape(conv.window.rank());
    return build.add(conv,
                     {is_widened ? build.add(node.operand(0)->producer()->op(), {input}) : input, filter});
  });
}

}  // namespace kiln
