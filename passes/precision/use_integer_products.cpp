#include <algorithm>
#include <cmath>

#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/precision/affine_product.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/precision/word_products.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Whether the product of two scales is known to overflow or to lose digits, as each one's own need not.
bool leave_the_range(const Affine& a, const Affine& b) {
  const auto first = a.scale ? known_array(a.scale) : std::nullopt;
  const auto second = first ? known_array(b.scale) : std::nullopt;
  if (!second) return false;
  const std::vector<double> others = second->values<double>();
  return std::ranges::any_of(first->values<double>(), [&](double x) {
    return std::ranges::any_of(
        others, [&](double y) { return x * y != 0 && !std::isnormal(static_cast<float>(x * y)); });
  });
}

Value* multiply_bytes(const Builder& build, const Node& node) {
  const DType dtype = node.result()->dtype();
  if ((dtype != DType::f32 && dtype != DType::i32) || !has_exact_sums_of_bytes(node) || is_word_product(node))
    return nullptr;
  const int64_t rank = node.result()->rank();
  const auto input =
      match_affine(build, node.operand(0), node.as<Conv>() ? first_axes(rank) : Ints{rank - 1});
  const auto weights = input ? match_affine(build, node.operand(1), depth_axes_of(node)) : std::nullopt;
  return weights && !leave_the_range(*input, *weights) ? multiply_affine(build, node, *input, *weights)
                                                       : nullptr;
}

Value* cast_unless_multiplied(const Builder& build, const Node& node) {
  const Value* result = node.result();
  const auto multiplies = [](const Node* user) { return is_word_product(*user); };
  if (!node.as<Widen>() || (!result->is_output() && std::ranges::all_of(result->users(), multiplies)))
    return nullptr;
  return build.cast(node.operand(0), result->dtype());
}

}  // namespace

bool use_integer_products(Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), [](const Node* node) { return node->as<Widen>() != nullptr; }))
    return false;
  bool changed = rewrite(graph, multiply_bytes);
  // Matching leaves behind the views of what did not fit.
  remove_dead_code(graph);
  // A product that loses one `widen` has no use for the other.
  while (rewrite(graph, cast_unless_multiplied)) changed = true;
  return changed;
}

}  // namespace kiln
