// Steps that compute: a kernel's launch, and a call of the application's own function.

#include <algorithm>

#include "kiln/ir/analysis/size_parameters.h"
#include "kiln/ir/primitives/custom.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/lowering/steps.h"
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

}  // namespace

template <>
void GraphSteps::lower(const Fused& kernel, const Node& node) {
  const KernelBody body(*kernel.body);
  if (body.destination) copy(node.operand(*body.destination), place_of(node.result()));
  if (body.result->type().elements() == 0) return;
  const ScheduledKernel& scheduled = entry_.module.schedules[kernel.body];
  fb::LaunchT& step = emit(fb::LaunchT{});
  step.kernel = entry_.module.kernel_number(scheduled, surroundings_.overlay);
  for (const Place& place : places_of(joined(node.operands(), node.results())))
    step.buffers.push_back(place.address);
  std::map<std::string, Dim> renamed = scheduled.symbols_in(body.graph);
  renamed.emplace(*Fused::start_symbol().symbol_name(), kernel.start);
  DimFold<Dim> here = substitution(renamed);
  for (const Dim size : size_parameters(*scheduled.body)) step.dims.push_back(expression(here(size)));
  // A kernel need not cope with an empty result, since it then gets no items.
  const auto has_work = expression(min(body.result->type().elements(), 1));
  for (const KernelSchedule& schedule : scheduled.schedules) {
    const auto items = entry_.expression.combine(DimOp::multiply, expression(here(schedule.items)), has_work);
    const auto scratch = amount(expression(here(schedule.scratch_bytes)));
    step.work.emplace_back(amount(items), scratch);
  }
  step.sources = sources_of(node, body);
  const Cost cost = estimate_cost(body);
  step.flops = expression(cost.flops);
  step.bytes = expression(cost.bytes);
  step.cycles = expression(cost.cycles);
}

template <>
void GraphSteps::lower(const Custom& custom, const Node& node) {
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

}  // namespace kiln::lowering
