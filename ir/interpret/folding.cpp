#include "kiln/ir/interpret/folding.h"

#include <algorithm>

#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/custom.h"
#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/elementwise.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln {
namespace {

/// Results up to this size are computed at once, and may be larger than their operands.
constexpr int64_t small_elements = 16384;
/// What may be computed from next to nothing: tensors as large as a mask of 1024 by 1024, and a second's
/// worth of the interpreter's terms.
constexpr int64_t table_elements = 1 << 20;
constexpr double table_terms = 1 << 26;
constexpr int64_t most_dims = 64;
/// Recipes that share recipes would take time exponential in their depth.
constexpr int deepest_recipe = 12;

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
      fail("{}: {}", source, error.what());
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

std::optional<Dim> apply_to_dims(Fn fn, Dim a, Dim b) {
  const auto decided = [](bool is_true, bool is_false) {
    return is_true || is_false ? std::optional<Dim>(is_true) : std::nullopt;
  };
  // Truncating division is floor division only where nothing is negative.
  const bool divides_sizes = fn == Fn::div && provably_at_most(0, a);
  switch (fn) {
    case Fn::neg: return -a;
    case Fn::abs: return max(a, -a);
    case Fn::add: return a + b;
    case Fn::sub: return a - b;
    case Fn::mul: return a * b;
    case Fn::div: return divides_sizes ? floor_div(a, b) : floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
    case Fn::rem: return (a - *apply_to_dims(Fn::div, a, b) * b);
    case Fn::min: return min(a, b);
    case Fn::max: return max(a, b);
    case Fn::equal: return decided(a == b, provably_different(a, b));
    case Fn::not_equal: return decided(provably_different(a, b), a == b);
    case Fn::less: return decided(provably_at_most(a + 1, b), provably_at_most(b, a));
    case Fn::less_equal: return decided(provably_at_most(a, b), provably_at_most(b + 1, a));
    default: return std::nullopt;
  }
}

std::optional<Shape> map_dims(Fn fn, const std::vector<Shape>& operands) {
  Shape results;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    const Dim a = operands[0][i], b = operands.back()[i];
    if ((fn == Fn::div || fn == Fn::rem) && (!provably_at_most(0, b) || provably_at_most(b, 0)))
      return std::nullopt;
    const auto result = fn == Fn::select ? (a == 0 ? b : operands[1][i]) : apply_to_dims(fn, a, b);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

/// Runs a node that only moves elements on their positions, to see where each one goes.
std::optional<Shape> move_dims(const Node& node, const std::vector<Shape>& operands) {
  Shape pool;
  std::vector<Array> positions;
  for (size_t i = 0; i < operands.size(); ++i) {
    Ints values = first_axes(std::ssize(operands[i]));
    for (int64_t& value : values) value += std::ssize(pool);
    if (node.as<Gather>() && i == 1) {
      if (!is_static(operands[i])) return std::nullopt;
      values = evaluate(operands[i]);
    }
    positions.push_back(Array::of(DType::i64, evaluate(node.operand(i)->shape()), values));
    pool = joined(pool, operands[i]);
  }
  return pick(pool,
              evaluate_node(node.op(), positions, {DType::i64, node.result()->shape()}).values<int64_t>());
}

std::optional<Shape> compute_dims(const Node& node, const std::vector<Shape>& operands) {
  if (const auto* elementwise = node.as<Elementwise>()) return map_dims(elementwise->fn, operands);
  if (const auto* cast = node.as<Cast>(); cast && cast->to != DType::boolean) return operands[0];
  if (const auto* reduce = node.as<Reduce>();
      reduce && node.result()->type().elements() == 1 && !operands[0].empty()) {
    Dim total = operands[0][0];
    for (const Dim dim : part(operands[0], 1))
      total = *apply_to_dims(combiner(reduce->reduction), total, dim);
    return Shape{total};
  }
  const bool moves =
      is_view(node.op()) || node.as<Concat>() || node.as<Gather>() || node.as<Pad>() || node.as<Update>();
  return moves && has_static_attributes(node.op()) ? move_dims(node, operands) : std::nullopt;
}

bool may_hold_dims(const Value* value) {
  const DType dtype = value->dtype();
  return (dtype == DType::i64 || dtype == DType::i32 || dtype == DType::boolean) &&
         is_static(value->shape()) && value->type().elements().constant() <= most_dims;
}

std::optional<Op> fold_dims(Graph& graph, const Node& node) {
  const Value* result = node.result();
  if (!may_hold_dims(result)) return std::nullopt;
  std::vector<Shape> operands;
  for (const Value* operand : node.operands()) {
    const auto dims = known_dims(operand);
    if (!dims) return std::nullopt;
    operands.push_back(*dims);
  }
  const auto* given = node.as<Dims>();
  const auto values = given ? given->values : compute_dims(node, operands);
  if (!values) return std::nullopt;
  if (may_divide_by_zero(node))
    for (const Dim divisor : operands[1])
      graph.add_check({1, Check::Relation::at_most, divisor, "integer division by zero", node.source()});
  const Ints shape = evaluate(result->shape());
  if (is_static(*values)) return Constant{Array::of(result->dtype(), shape, evaluate(*values))};
  return given ? std::nullopt : std::optional<Op>(Dims{result->dtype(), shape, *values});
}

}  // namespace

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

std::optional<Shape> known_dims(const Value* value) {
  if (const auto* dims = value->made_by<Dims>()) return dims->values;
  const auto array = may_hold_dims(value) ? known_array(value) : std::nullopt;
  return array ? std::optional(to_shape(array->values<int64_t>())) : std::nullopt;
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
