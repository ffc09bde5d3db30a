// A product reads its rows once for each block of columns. Halves would be converted each time, so the kernel
// that makes them stores them as f32 instead. They are rounded as before, and the weights stay halves.

#include <algorithm>

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/views.h"
#include "kiln/target/cost_model.h"

namespace kiln {

bool widen_half_rows(Graph& graph, const Targets& targets) {
  const bool multiplies_bf16 = std::ranges::any_of(
      targets.cpus(), [](const Cpu* cpu) { return cpu->product_of(DType::bf16, DType::bf16).has_value(); });
  return rewrite(graph, [&](const Builder& build, const Node& node) -> Value* {
    constexpr int64_t fewest_columns = 128, fewest_rows = 4;
    const auto* conv = node.as<Conv>();
    // Any other convolution gathers its rows anyway.
    const bool reads_in_place =
        node.as<Matmul>() || (conv && product(conv->window.size) == 1 && !conv->window.is_padded());
    const TensorType& type = node.result()->type();
    const bool has_words =
        reads_in_place && type.dtype == DType::f32 && node.operand(0)->made_by<Widen>() && !multiplies_bf16;
    if (!reads_in_place || !(is_half(type.dtype) || has_words) || !node.operand(1)->made_by<Unpack>() ||
        typical_value(type.shape.back()) < fewest_columns ||
        typical_value(product(part(type.shape, 0, -1))) < fewest_rows)
      return nullptr;
    Value* rows = has_words ? node.operand(0)->operand(0) : node.operand(0);
    const Values operands{cast_before_views(build, rows, DType::f32),
                          build.cast(node.operand(1), DType::f32)};
    return build.cast(build.add_unfolded(node.op(), operands), type.dtype);
  });
}

}  // namespace kiln
