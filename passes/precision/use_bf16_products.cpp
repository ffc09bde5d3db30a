#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/precision/views.h"
#include "kiln/passes/precision/word_products.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

bool is_narrow_already(const Value* operand) {
  const Node* origin = strip_views(operand)->producer();
  return origin && (origin->as<Dequantize>() || unpacks(origin->op()));
}

/// Such a matmul makes positions, angles or coordinates, which need their digits, and has no time to save.
bool is_shallow(const Node& node) {
  return node.as<Matmul>() && provably_at_most(node.operand(0)->shape().back(), 4);
}

}  // namespace

bool use_bf16_products(Graph& graph, const NodeFilter& is_allowed) {
  return rewrite(graph, [&](const Builder& build, const Node& node) -> Value* {
    const DType dtype = node.result()->dtype();
    if ((dtype != DType::f32 && !is_half(dtype)) || !suits_words(node) || is_shallow(node) ||
        !is_allowed(node) || std::ranges::any_of(node.operands(), is_narrow_already))
      return nullptr;
    const auto rounded = [&](size_t operand) {
      return cast_before_views(build, node.operand(operand), DType::bf16);
    };
    return build.cast(word_product(build, node.op(), rounded(0), rounded(1)), dtype);
  });
}

}  // namespace kiln
