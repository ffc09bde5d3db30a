#include "kiln/ir/primitives/control.h"

#include <algorithm>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/ir/primitives/sizes.h"

namespace kiln {
namespace {

std::vector<Effect> inherited_effects(std::initializer_list<Body> bodies, const Shape& sizes) {
  std::vector<Effect> effects;
  for (const Body& body : bodies)
    for (const Node* node : body->nodes())
      for (const Effect& effect : node->op().effects()) {
        // What the body does may not happen, so it overwrites nothing for certain.
        const bool is_own = effect.kind == Effect::Kind::allocate && effect.target == Effect::Target::result;
        const Effect seen{.kind = effect.kind,
                          .resource = effect.resource,
                          .target = is_own ? Effect::Target::result : Effect::Target::resource};
        if (effect.resource.kind != Resource::Kind::size && std::ranges::count(effects, seen) == 0)
          effects.push_back(seen);
      }
  for (const Dim size : sizes) effects.push_back(DefineSize::definition_of(size));
  return effects;
}

std::vector<VaryingAxis> find_axes(const Shape& sizes, const Types& results) {
  std::vector<VaryingAxis> axes;
  for (size_t result = 0; result < results.size(); ++result)
    for (size_t axis = 0; axis < results[result].shape.size(); ++axis)
      if (const Dim size = results[result].shape[axis]; std::ranges::count(sizes, size) > 0)
        axes.push_back({size, result, axis});
  return axes;
}

/// `given` may differ from `declared` only where that has one of `sizes`.
void expect_types(const Types& given, const Types& declared, const Shape& sizes, std::string_view what) {
  if (given.size() != declared.size()) fail("expected {} {}s, got {}", declared.size(), what, given.size());
  const auto fits = [&](Dim size, Dim expected) {
    return size == expected || std::ranges::count(sizes, expected) > 0;
  };
  for (size_t i = 0; i < given.size(); ++i)
    if (given[i].dtype != declared[i].dtype || !std::ranges::equal(given[i].shape, declared[i].shape, fits))
      fail("expected {} {} to be {}, got {}", what, i, declared[i], given[i]);
}

void expect_one_axis_each(const Shape& sizes, const Types& results) {
  const std::vector<VaryingAxis> axes = find_axes(sizes, results);
  for (const Dim size : sizes)
    if (!size.symbol_name() || std::ranges::count(axes, size, &VaryingAxis::symbol) != 1 ||
        size.bounds() != Bounds{})
      fail("{} must be a symbol without bounds that is exactly one axis of the results", size);
}

const Graph& required(const Body& body) {
  if (!body) fail("a body is missing");
  return *body;
}

void expect_condition(const Inference& in) {
  if (in.operands.empty() || in[0] != TensorType{DType::boolean, {}})
    fail("expected a bool scalar as the first operand");
}

Types infer_branches(const Inference& in, std::initializer_list<Body> bodies, const Shape& sizes,
                     const Types& stated) {
  const Types results = stated.empty() ? types_of(required(*bodies.begin()).outputs()) : stated;
  expect_one_axis_each(sizes, results);
  for (const Body& body : bodies) {
    expect_types(in.operands, types_of(required(body).inputs()), {}, "operand");
    expect_types(types_of(body->outputs()), results, sizes, "output");
  }
  return results;
}

Types infer_loop(const Inference& in, const Body& body, const Shape& sizes) {
  const Types inputs = types_of(required(body).inputs());
  const int64_t carried = std::ssize(body->outputs());
  const Types results = part(inputs, 0, carried);
  expect_one_axis_each(sizes, results);
  expect_one_axis_each(sizes, inputs);
  expect_types(in.operands, inputs, sizes, "operand");
  expect_types(types_of(body->outputs()), results, sizes, "output");
  return results;
}

std::vector<Array> defining_sizes(const Evaluation& in, const Shape& sizes, std::vector<Array> results) {
  for (const auto& [symbol, result, axis] : find_axes(sizes, in.results))
    in.environment.symbols[*symbol.symbol_name()] = results[result].shape()[axis];
  return results;
}

bool is_true(const Array& scalar) { return scalar.values<int64_t>()[0] != 0; }

std::vector<Array> iterate(const Evaluation& in, const Graph& body, const Shape& sizes,
                           const std::function<bool(const std::vector<Array>& carried)>& goes_on) {
  const int64_t count = std::ssize(in.results);
  const std::vector<Array> invariant = part(in.operands, count);
  std::vector<Array> carried = defining_sizes(in, sizes, part(in.operands, 0, count));
  while (goes_on(carried))
    carried = defining_sizes(in, sizes, interpret(body, joined(carried, invariant), in.environment));
  return carried;
}

}  // namespace

std::vector<Effect> Invoke::effects() const {
  std::vector<Effect> effects = inherited_effects({body}, sizes);
  if (!overlay.empty()) effects.push_back(RemoteCodeLoad::room_effect(Effect::Kind::read));
  return effects;
}

Types Invoke::infer(Inference& in) const { return infer_branches(in, {body}, sizes, results); }

std::vector<Array> Invoke::evaluate(const Evaluation& in) const {
  return defining_sizes(in, sizes, interpret(*body, in.operands, in.environment));
}

std::vector<Effect> Conditional::effects() const { return inherited_effects({if_true, if_false}, sizes); }

Types Conditional::infer(Inference& in) const {
  expect_condition(in);
  return infer_branches(in, {if_true, if_false}, sizes, results);
}

std::vector<Array> Conditional::evaluate(const Evaluation& in) const {
  const Graph& chosen = is_true(in[0]) ? *if_true : *if_false;
  return defining_sizes(in, sizes, interpret(chosen, in.operands, in.environment));
}

std::vector<Effect> Repeat::effects() const { return inherited_effects({body}, sizes); }

Types Repeat::infer(Inference& in) const {
  if (!index.symbol_name() || index.bounds().min != 0) fail("expected a symbol from 0 as the index");
  in.require_at_most(0, count, "a count must not be negative");
  in.require_at_most(count - 1, index.bounds().max, "a loop's index must stay within its bounds");
  return infer_loop(in, body, sizes);
}

std::vector<Array> Repeat::evaluate(const Evaluation& in) const {
  const int64_t trips = in.value_of(count);
  int64_t next = 0;
  return iterate(in, *body, sizes, [&](const std::vector<Array>& /*carried*/) {
    in.environment.symbols[*index.symbol_name()] = next;
    return next++ < trips;
  });
}

std::vector<Effect> While::effects() const { return inherited_effects({body}, sizes); }

Types While::infer(Inference& in) const {
  expect_condition(in);
  if (required(body).outputs().empty()) fail("the body must give the next condition");
  return infer_loop(in, body, sizes);
}

std::vector<Array> While::evaluate(const Evaluation& in) const {
  return iterate(in, *body, sizes, [](const std::vector<Array>& carried) { return is_true(carried[0]); });
}

std::vector<Body> bodies_of(const Op& op) {
  std::vector<Body> bodies;
  if (!is_control_flow(op)) return bodies;
  for (const Attribute& attribute : op.attributes())
    if (Body* const* body = std::get_if<Body*>(&attribute.field)) bodies.push_back(**body);
  return bodies;
}

Op with_bodies(const Op& op, const std::vector<Body>& bodies) {
  auto next = bodies.begin();
  return op.edited([&](const Attribute& attribute) {
    if (Body* const* body = std::get_if<Body*>(&attribute.field)) **body = *next++;
  });
}

std::vector<VaryingAxis> varying_axes(const Node& node) {
  return find_axes(defined_symbols(node.op()), types_of(node.results()));
}

}  // namespace kiln
