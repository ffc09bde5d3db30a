#include "kiln/ir/interpret/folding.h"

#include <algorithm>

#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/interpret/size_arithmetic.h"
#include "kiln/ir/primitives/custom.h"
#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/packing.h"

namespace kiln {
namespace {

/// Results up to this size are computed at once, and may be larger than their operands.
constexpr int64_t small_elements = 16384;
/// What may be computed from next to nothing: tensors as large as a mask of 1024 by 1024, and a second's
/// worth of the interpreter's terms.
constexpr int64_t table_elements = 1 << 20;
constexpr double table_terms = 1 << 26;
/// Recipes that share recipes would take time exponential in their depth.
constexpr int deepest_recipe = 12;

std::optional<Literal> recipe_for(const Node& node) {
  if (!is_static(node.result()->shape()) || !has_static_attributes(node.op())) return std::nullopt;
  std::vector<Literal> operands;
  for (const Value* operand : node.operands()) {
    const auto literal = known_literal(operand);
    if (!literal) return std::nullopt;
    operands.push_back(*literal);
  }
  const TensorType& type = node.result()->type();
  const auto recipe = [op = node.op(), operands, type, source = node.source()] {
    std::vector<Array> arrays(operands.size());
    for (size_t i = 0; i < operands.size(); ++i)
      arrays[i] = i > 0 && operands[i] == operands[i - 1] ? arrays[i - 1] : operands[i].array();
    try {
      return evaluate_node(op, std::move(arrays), type);
    } catch (const Error& error) {
      rethrow_at(source, error);
    }
  };
  return Literal(type, recipe, node.op(), operands);
}

/// The interpreter stores every view on the way to a value, so this is the largest of those.
int64_t most_elements_behind(const Value* value) {
  const int64_t elements = value->type().elements().constant();
  const Node* node = value->producer();
  return node && is_view(node->op()) ? std::max(elements, most_elements_behind(node->operand(0))) : elements;
}

/// The terms that go into the result, where the operands' sizes do not bound them.
int64_t terms_of(const Node& node) {
  if (node.op().kind() != OpKind::strided_anchor) return 0;
  const Arithmetic arithmetic = node.arithmetic();
  return (arithmetic.multiply_adds + arithmetic.operations).constant();
}

/// Whether the memory and the time that `recipe` takes are in proportion to the constants that the model
/// holds. Otherwise a few bytes could ask for gigabytes, at once or by doubling.
bool is_affordable(const Node& node, const Literal& recipe) {
  const int64_t results = recipe.type().elements().constant();
  int64_t largest = node.as<Pack>() ? 0 : results;  // Nothing builds on a packing.
  for (const Value* operand : node.operands()) largest = std::max(largest, most_elements_behind(operand));
  if (largest <= table_elements && terms_of(node) <= table_terms) return true;
  const int64_t allowance = recipe.source_elements() * panel_width;
  return allowance > table_elements && largest <= allowance;
}

/// For a node whose operands are known.
bool divides_by_zero(const Node& node) {
  return may_divide_by_zero(node) && contains(known_literal(node.operand(1))->array().values<int64_t>(), 0);
}

std::optional<Op> fold_constant(const Node& node) {
  const auto recipe = recipe_for(node);
  if (!recipe) return std::nullopt;
  int64_t stored = 0;
  for (const Value* operand : node.operands())
    if (const Value* base = strip_views(operand); base->made_by<Constant>())
      stored += base->type().elements().constant();
  const int64_t elements = recipe->type().elements().constant();
  // Kernels repeat and count for free. Anything else may grow as much as packing one column does.
  const bool is_free = is_view(node.op()) || node.as<Iota>();
  if (elements > (is_free ? stored : std::max(stored * panel_width, small_elements))) return std::nullopt;
  if (!is_affordable(node, *recipe) || divides_by_zero(node)) return std::nullopt;
  if (std::max(elements, stored) <= small_elements && !is_block(recipe->type().dtype))
    return Constant{recipe->array()};
  return Constant{recipe->recipe_depth() > deepest_recipe ? recipe->computed() : *recipe};
}

}  // namespace

bool has_static_attributes(const Op& op) {
  return std::ranges::all_of(op.attributes(), [](const Attribute& attribute) {
    if (Dim* const* dim = std::get_if<Dim*>(&attribute.field)) return (*dim)->is_constant();
    Shape* const* shape = std::get_if<Shape*>(&attribute.field);
    return shape == nullptr || is_static(**shape);
  });
}

Array evaluate_node(const Op& op, std::vector<Array> operands, const TensorType& type) {
  Environment environment;
  return op.evaluate({std::move(operands), {type}, environment}).front();
}

std::optional<Op> fold(Graph& graph, const Node& node) {
  const bool stays = node.as<Constant>() || node.as<Empty>() || unpacks(node.op()) || node.as<Dequantize>() ||
                     node.as<Custom>() || is_control_flow(node.op());
  if (stays || node.results().size() != 1 || !node.op().effects().empty()) return std::nullopt;
  if (auto constant = fold_constant(node)) return constant;
  // A repeated constant stays a view, so that rewrites can see what it repeats.
  return known_literal(node.result()) ? std::nullopt : fold_dims(graph, node);
}

std::optional<Literal> known_literal(const Value* value) {
  if (const auto* constant = value->made_by<Constant>()) return constant->value;
  const Node* node = value->producer();
  return node && (is_view(node->op()) || node->as<Iota>()) ? recipe_for(*node) : std::nullopt;
}

std::optional<Array> known_array(const Value* value) {
  const auto literal = known_literal(value);
  if (!literal || !(value->made_by<Constant>() || is_affordable(*value->producer(), *literal)))
    return std::nullopt;
  return literal->array();
}

std::optional<Array> known_scalar(const Value* value) {
  const auto* constant = strip_views(value)->made_by<Constant>();
  if (!constant || constant->value.type().elements() != 1 || is_block(value->dtype())) return std::nullopt;
  return constant->value.array().reshaped({});
}

const Value* strip_views(const Value* value) {
  while (value->producer() && is_view(value->producer()->op())) value = value->operand(0);
  return value;
}

}  // namespace kiln
