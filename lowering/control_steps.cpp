// The bodies of loops and branches follow their step and address the caller's buffers directly. The body
// of a call is a subroutine, which gets its inputs, its outputs and its frame as arguments.

#include <algorithm>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/lowering/steps.h"

namespace kiln::lowering {

void GraphSteps::lower_body(const Node& node, size_t body, std::vector<Place> inputs) {
  const size_t frame = plan_.frame_of.at(&node);
  GraphSteps(
      entry_, *bodies_of(node.op())[body], *plan_.buffers[frame].bodies[body],
      {std::move(inputs), places_of(node.results()), place_of(frame).address, true, surroundings_.overlay})
      .lower();
}

/// Gives the number of the first; they are in the order of their axes.
uint32_t GraphSteps::define_sizes(const Node& node) {
  const uint32_t first = entry_.expression.symbol_count();
  for (const VaryingAxis& varying : varying_axes(node)) entry_.define(varying.symbol);
  return first;
}

void GraphSteps::set_sizes(const Node& node, uint32_t first_symbol, const Values& results) {
  fb::SetSymbolsT step{.first = first_symbol};
  for (const VaryingAxis& varying : varying_axes(node))
    step.values.push_back(expression(results[varying.result]->shape()[varying.axis]));
  if (!step.values.empty()) emit(std::move(step));
}

/// Each carried value stays in the place of its result.
void GraphSteps::lower_loop(const Node& node, const std::function<uint32_t&()>& emit_loop) {
  std::vector<Place> inputs = places_of(node.operands());
  for (const Value* result : node.results()) {
    const Value* initial = node.operand(result->index());
    const Place home = inputs[result->index()] = place_of(result);
    if (!initial->made_by<Empty>())
      copy(initial, home);
    else if (plan_.buffer_of.at(initial) != plan_.buffer_of.at(result))
      reserve(home, initial->type().bytes());
  }
  const uint32_t sizes = define_sizes(node);
  set_sizes(node, sizes, node.operands());

  uint32_t& governed = emit_loop();
  const uint32_t first = step_count();
  lower_body(node, 0, std::move(inputs));
  set_sizes(node, sizes, bodies_of(node.op())[0]->outputs());
  governed = step_count() - first;
}

template <>
void GraphSteps::lower(const Repeat& loop, const Node& node) {
  lower_loop(node, [&]() -> uint32_t& {
    return emit(fb::RepeatT{.count = expression(loop.count), .index = entry_.define(loop.index)}).steps;
  });
}

template <>
void GraphSteps::lower(const While& /*loop*/, const Node& node) {
  lower_loop(node, [&]() -> uint32_t& {
    fb::WhileT& step = emit(fb::WhileT{});
    step.condition = boxed(place_of(node.result(0)));
    return step.steps;
  });
}

template <>
void GraphSteps::lower(const Conditional& /*op*/, const Node& node) {
  const uint32_t sizes = define_sizes(node);
  fb::BranchT& step = emit(fb::BranchT{});
  step.condition = boxed(place_of(node.operand(0)));
  const uint32_t first = step_count();
  const auto lower_branch = [&](size_t body) {
    lower_body(node, body, places_of(node.operands()));
    set_sizes(node, sizes, bodies_of(node.op())[body]->outputs());
    return step_count() - first;
  };
  step.true_steps = lower_branch(0);
  step.steps = lower_branch(1);
}

template <>
void GraphSteps::lower(const Invoke& call, const Node& node) {
  const Subroutine subroutine = subroutine_for(call, node);
  fb::CallT& step = emit(fb::CallT{.subroutine = subroutine.step});
  for (const Place& place : places_of(joined(node.operands(), node.results())))
    step.arguments.push_back(place.address);
  step.arguments.push_back(place_of(plan_.frame_of.at(&node)).address);

  fb::SetSymbolsT sizes{.first = define_sizes(node)};
  for (const VaryingAxis& varying : varying_axes(node))
    sizes.values.push_back(subroutine.output_shapes[varying.result][varying.axis]);
  if (!sizes.values.empty()) emit(std::move(sizes));
}

Subroutine GraphSteps::subroutine_for(const Invoke& call, const Node& node) {
  const Body& body = call.body;
  const std::string& overlay = call.overlay;
  Subroutine wanted{body, overlay.empty() ? surroundings_.overlay : entry_.module.overlay_number(overlay)};
  for (const Dim symbol : free_symbols(*body)) wanted.symbols.push_back(expression(symbol));
  for (const Place& place : places_of(node.results())) wanted.growing_outputs.push_back(place.grows);
  for (const Subroutine& known : entry_.subroutines)
    if (known.overlay == wanted.overlay && known.symbols == wanted.symbols &&
        known.growing_outputs == wanted.growing_outputs &&
        (known.body == body || same_computation(*known.body, *body)))
      return known;

  uint32_t arguments = 0;
  const auto next_argument = [&] { return entry_.start_of(fb::Space::Argument, arguments++).address; };
  Surroundings inside{.is_body = true, .overlay = wanted.overlay};
  for (size_t i = 0; i < node.operands().size(); ++i) inside.inputs.push_back({next_argument()});
  for (const bool grows : wanted.growing_outputs) inside.outputs.push_back({next_argument(), grows});
  inside.arena = next_argument();

  wanted.step = step_count();
  fb::SubroutineT& step = emit(fb::SubroutineT{.arguments = arguments});
  GraphSteps(entry_, *body, *plan_.buffers[plan_.frame_of.at(&node)].bodies[0], std::move(inside)).lower();
  step.steps = step_count() - wanted.step - 1;
  for (const Value* output : body->outputs()) {
    std::vector<ExpressionTable::Id>& shape = wanted.output_shapes.emplace_back();
    for (const Dim size : output->shape()) shape.push_back(expression(size));
  }
  return entry_.subroutines.emplace_back(std::move(wanted));
}

}  // namespace kiln::lowering
