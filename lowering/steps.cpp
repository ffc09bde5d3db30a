#include "kiln/lowering/steps.h"

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/primitives/all.h"
#include "kiln/scheduler/commit.h"

namespace kiln::lowering {
namespace {

bool are_same(const fb::Address& a, const fb::Address& b) {
  return a.space() == b.space() && a.index() == b.index() && a.offset() == b.offset();
}

}  // namespace

GraphSteps::GraphSteps(EntryTables& entry, const Graph& graph, const Plan& plan, Surroundings surroundings)
    : entry_(entry),
      graph_(graph),
      plan_(plan),
      surroundings_(std::move(surroundings)),
      layout_(entry.layout_of(plan)),
      first_slot_(entry.out.pool_buffers) {
  entry.out.pool_buffers += plan.pool_slots;
}

std::vector<uint32_t> GraphSteps::lower() {
  PendingChecks checks(graph_);
  for (const Check* check : checks.take_ready(nullptr)) {
    if (surroundings_.is_body)
      emit(entry_.describe(*check));
    else
      append(entry_.out.checks) = entry_.describe(*check);
  }
  std::vector<uint32_t> first_steps;
  for (const Node* node : plan_.order) {
    // A body knows of no commit, and its steps that preserve do nothing within one.
    if (first_steps.size() == plan_.commit) entry_.out.commit_step = static_cast<int>(step_count());
    const bool is_committed = plan_.commit && first_steps.size() >= *plan_.commit;
    first_steps.push_back(step_count());
    if (!is_committed) preserve(*node);
    lower_node(*node);
    for (const Check* check : checks.take_ready(node)) emit(entry_.describe(*check));
  }
  first_steps.push_back(step_count());
  deliver_outputs();
  return first_steps;
}

/// The loader refuses a negative size before a run starts, but a body is refused only if it runs.
ExpressionTable::Id GraphSteps::amount(ExpressionTable::Id size) {
  return surroundings_.is_body ? entry_.expression.combine(DimOp::max, size, expression(0)) : size;
}

Place GraphSteps::past(const Place& place, ExpressionTable::Id offset) {
  const fb::Address& start = place.address;
  return {fb::Address(start.space(), start.index(),
                      entry_.expression.combine(DimOp::add, start.offset(), offset))};
}

Place GraphSteps::variable_place(const std::string& name) {
  return entry_.start_of(fb::Space::Variable, entry_.module.variable_number(name));
}

Place GraphSteps::place_of(size_t index) {
  const Buffer& buffer = plan_.buffers[index];

  switch (buffer.space) {
    case Buffer::Space::input: return surroundings_.inputs[buffer.value->index()];
    case Buffer::Space::output: return surroundings_.outputs[buffer.output];
    case Buffer::Space::variable: return variable_place(buffer.variable);
    case Buffer::Space::pool:
      return {.address = entry_.start_of(fb::Space::Pool, first_slot_ + buffer.slot).address, .grows = true};
    case Buffer::Space::arena: return past({surroundings_.arena}, layout_.offsets[index]);
    case Buffer::Space::constant: break;
  }
  const Constant& constant = *buffer.value->made_by<Constant>();
  const auto [segment, offset] = entry_.module.place_constant(constant.value, constant.is_remote);
  return {fb::Address(fb::Space::Segment, segment, expression(offset))};
}

std::vector<Place> GraphSteps::places_of(const Values& values) {
  std::vector<Place> places;
  for (const Value* value : values) places.push_back(place_of(value));
  return places;
}

void GraphSteps::reserve(const Place& place, Dim bytes) {
  if (!place.grows) return;
  fb::ReserveT& step = emit(fb::ReserveT{});
  step.buffer = boxed(place);
  step.bytes = expression(bytes);
}

void GraphSteps::copy(const Place& from, const Place& to, Dim bytes) {
  if (are_same(from.address, to.address)) return;
  reserve(to, bytes);
  fb::CopyT& step = emit(fb::CopyT{});
  step.from = boxed(from);
  step.to = boxed(to);
  step.bytes = amount(expression(bytes));
}

void GraphSteps::reserve_results(const Node& node) {
  for (const Value* result : node.results())
    if (plan_.buffers[plan_.buffer_of.at(result)].value == result)
      reserve(place_of(result), result->type().bytes());
}

void GraphSteps::lower_node(const Node& node) {
  // Control flow reserves room for its results as its bodies find out their sizes.
  if (!is_control_flow(node.op())) reserve_results(node);
  visit_primitive(node.op(), [&]<class P>(const P& op) {
    if constexpr (P::kind == OpKind::step || P::kind == OpKind::control_flow) lower(op, node);
    // The plan has given these their places, and a reshape that of its operand.
    else if constexpr (P::kind != OpKind::placed && !std::same_as<P, Reshape>)
      fail("{}: {} has no step, and no pass has replaced it", node.source(), op.name());
  });
}

void GraphSteps::preserve(const Node& node) {
  for (const StateWrite& write : state_writes(node, plan_)) {
    const bool is_remote = write.target.kind == Resource::Kind::remote_buffer;
    const std::string& name = write.target.name;
    fb::PreserveT& step = emit(fb::PreserveT{});
    step.start =
        boxed(past(is_remote ? remote_buffer_place(name) : variable_place(name), expression(write.offset)));
    step.bytes = amount(expression(write.bytes));
    for (const Dim count : write.counts) step.counts.push_back(expression(count));
    for (const Dim stride : write.strides) step.strides.push_back(expression(stride));
  }
}

void GraphSteps::deliver_outputs() {
  const Values& outputs = graph_.outputs();
  std::vector<Place> places = places_of(outputs);
  for (const auto& [output, buffer] : plan_.staging_of)
    copy(outputs[output], places[output] = place_of(buffer));
  for (size_t i = 0; i < outputs.size(); ++i)
    copy(places[i], surroundings_.outputs[i], outputs[i]->type().bytes());
}

}  // namespace kiln::lowering
