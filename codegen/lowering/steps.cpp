#include "kiln/codegen/lowering/steps.h"

#include <algorithm>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/custom.h"
#include "kiln/ir/primitives/elementwise.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/sizes.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/symbols.h"
#include "kiln/scheduler/commit.h"
#include "kiln/target/cost_model.h"

namespace kiln::lowering {
namespace {

/// A fault indexes the first of these; the rest are for people. Nodes that only fetch operands are left out.
std::vector<std::string> sources_of(const Node& node, const KernelBody& body) {
  std::vector<std::string> sources;
  for (const Node* fallible : body.fallible_nodes()) sources.push_back(fallible->source());
  for (const Node* inner : body.graph.nodes()) {
    const bool computes = inner == body.anchor || is_pointwise(inner->op());
    if (computes && std::ranges::find(sources, inner->source()) == sources.end())
      sources.push_back(inner->source());
  }
  return sources.empty() ? std::vector{node.source()} : sources;
}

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
  return {{start.space(), start.index(), entry_.expression.combine(DimOp::add, start.offset(), offset)}};
}

Place GraphSteps::variable_place(const std::string& name) {
  return {{fb::Space::Variable, entry_.module.variable_number(name), expression(0)}};
}

Place GraphSteps::place_of(size_t index) {
  const Buffer& buffer = plan_.buffers[index];

  switch (buffer.space) {
    case Buffer::Space::input: return surroundings_.inputs[buffer.value->index()];
    case Buffer::Space::output: return surroundings_.outputs[buffer.output];
    case Buffer::Space::variable: return variable_place(buffer.variable);
    case Buffer::Space::pool:
      return {{fb::Space::Pool, static_cast<uint32_t>(first_slot_ + buffer.slot), expression(0)}, true};
    case Buffer::Space::arena: return past({surroundings_.arena}, layout_.offsets[index]);
    case Buffer::Space::constant: break;
  }
  const Constant& constant = *buffer.value->made_by<Constant>();
  const auto [segment, offset] = entry_.module.place_constant(constant.value, constant.is_remote);
  return {{fb::Space::Segment, segment, expression(offset)}};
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

/// Constants, reshapes and `empty` need no step of their own: the plan has given them their places.
void GraphSteps::lower_node(const Node& node) {
  if (is_control_flow(node.op())) return lower_control_flow(node);
  for (const Value* result : node.results())
    if (plan_.buffers[plan_.buffer_of.at(result)].value == result)
      reserve(place_of(result), result->type().bytes());

  if (node.as<Fused>()) launch(node);
  if (node.as<Custom>()) call_host(node);
  if (node.as<CheckIndices>()) check_indices(node);
  lower_transfers(node);
  lower_ports(node);
  if (const auto* read = node.as<ReadVariable>())
    copy(variable_place(read->variable), place_of(node.result()), node.result()->type().bytes());
  if (const auto* write = node.as<WriteVariable>()) {
    copy(node.operand(0), variable_place(write->variable));
    entry_.written_variables.push_back(entry_.module.variable_number(write->variable));
  }
  if (const auto* define = node.as<DefineSize>()) {
    fb::ReadSymbolT& step = emit(fb::ReadSymbolT{});
    step.from = boxed(place_of(node.operand(0)));
    step.limit = expression(define->largest());
    step.symbol = entry_.define(define->size);
    step.meaning = define->meaning;
    step.source = node.source();
  }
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

void GraphSteps::check_indices(const Node& node) {
  fb::CheckIndicesT& step = emit(fb::CheckIndicesT{});
  step.indices = boxed(place_of(node.operand(0)));
  step.count = amount(expression(node.operand(0)->type().elements()));
  step.limit = expression(node.as<CheckIndices>()->limit);
  step.wraps = node.as<CheckIndices>()->wraps;
  step.source = node.source();
}

void GraphSteps::launch(const Node& node) {
  const Fused& kernel = *node.as<Fused>();
  const KernelBody body(*kernel.body);
  if (body.destination) copy(node.operand(*body.destination), place_of(node.result()));
  if (body.result->type().elements() == 0) return;
  fb::LaunchT& step = emit(fb::LaunchT{});
  step.kernel = entry_.module.kernel_number(kernel.body, surroundings_.overlay);
  for (const Place& place : places_of(joined(node.operands(), node.results())))
    step.buffers.push_back(place.address);
  for (const Dim symbol : all_symbols(body.graph))
    step.dims.push_back(expression(symbol == Fused::start_symbol() ? kernel.start : symbol));
  // A kernel need not cope with an empty result, since it then gets no items.
  const auto has_work = expression(min(body.result->type().elements(), 1));
  for (const Cpu* cpu : entry_.module.cpus) {
    const Schedule schedule = choose_schedule(body, *cpu);
    const auto items = entry_.expression.combine(DimOp::multiply, expression(schedule.items), has_work);
    const auto scratch = amount(expression(schedule.scratch_bytes));
    step.work.emplace_back(amount(items), scratch);
  }
  step.sources = sources_of(node, body);
  const Cost cost = estimate_cost(body);
  step.flops = expression(cost.flops);
  step.bytes = expression(cost.bytes);
  step.cycles = expression(cost.cycles);
}

void GraphSteps::call_host(const Node& node) {
  const Custom& custom = *node.as<Custom>();
  const auto describe = [&](const Value* value, fb::HostTensorT& tensor) {
    tensor.address = boxed(place_of(value));
    tensor.type = static_cast<fb::ElementType>(value->dtype());
    for (const Dim size : value->shape()) tensor.shape.push_back(expression(size));
  };
  fb::HostCallT& step = emit(fb::HostCallT{});
  step.function = entry_.module.function_number(custom.function);
  for (const Value* operand : node.operands()) describe(operand, append(step.inputs));
  for (const Value* result : node.results()) describe(result, append(step.outputs));
  step.scalars = custom.scalars.array().values<double>();
  step.text = custom.text;
  step.source = node.source();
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
