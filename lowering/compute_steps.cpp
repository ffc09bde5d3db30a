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

fb::LaunchT& GraphSteps::emit_launch(const Node& node, const ScheduledKernel& scheduled, size_t shader,
                                     DimFold<Dim>& here) {
  fb::LaunchT& step = emit(fb::LaunchT{});
  step.kernel = entry_.module.kernel_number(scheduled, surroundings_.overlay, shader);
  for (const Place& place : places_of(joined(node.operands(), node.results())))
    step.buffers.push_back(place.address);
  for (const Dim size : size_parameters(*scheduled.body)) step.dims.push_back(expression(here(size)));
  step.sources = sources_of(node, KernelBody(*node.as<Fused>()->body));
  return step;
}

fb::Work GraphSteps::work_of(const Node& node, Dim items, Dim scratch_bytes) {
  // A kernel need not cope with an empty result, since it then gets no items.
  const auto has_work = expression(min(KernelBody(*node.as<Fused>()->body).result->type().elements(), 1));
  const auto count = entry_.expression.combine(DimOp::multiply, expression(items), has_work);
  const auto scratch = amount(expression(scratch_bytes));
  return {amount(count), scratch};
}

void GraphSteps::launch_shaders(const Node& node, const ScheduledKernel& scheduled, DimFold<Dim>& here) {
  const GpuSchedule& plain = scheduled.gpu_schedules.back();
  const Cost cost = estimate_cost(KernelBody(*node.as<Fused>()->body));
  // The cost goes to the first of the shaders that runs.
  ExpressionTable::Id is_first = expression(1);
  const auto times = [&](ExpressionTable::Id a, ExpressionTable::Id b) {
    return entry_.expression.combine(DimOp::multiply, a, b);
  };
  for (size_t shader = 0; shader < plain.shaders.size(); ++shader)
    for (size_t round = 0; round < plain.shaders[shader].workgroups.size(); ++round) {
      fb::LaunchT& step = emit_launch(node, scheduled, shader, here);
      step.dims.insert(step.dims.end(), {expression(here(plain.parts)), expression(round)});
      for (const GpuSchedule& schedule : scheduled.gpu_schedules)
        step.work.push_back(
            work_of(node, here(schedule.shaders[shader].workgroups[round]), here(schedule.scratch_bytes)));
      for (const Value* buffer : joined(node.operands(), node.results()))
        step.extents.push_back(amount(expression(buffer->type().bytes())));
      step.largest_count = expression(here(plain.largest_count));

      const auto pays =
          times(is_first, entry_.expression.combine(DimOp::min, step.work.back().items(), expression(1)));
      is_first = entry_.expression.combine(DimOp::add, is_first, times(pays, expression(-1)));
      step.flops = times(pays, expression(cost.flops));
      step.bytes = times(pays, expression(cost.bytes));
      step.cycles = times(pays, expression(cost.cycles));
    }
}

template <>
void GraphSteps::lower(const Fused& kernel, const Node& node) {
  const KernelBody body(*kernel.body);
  if (body.destination) copy(node.operand(*body.destination), place_of(node.result()));
  if (body.result->type().elements() == 0) return;
  const ScheduledKernel& scheduled = entry_.module.schedules[kernel.body];
  std::map<std::string, Dim> renamed = scheduled.symbols_in(body.graph);
  renamed.emplace(*Fused::start_symbol().symbol_name(), kernel.start);
  DimFold<Dim> here = substitution(renamed);
  if (!scheduled.gpu_schedules.empty()) return launch_shaders(node, scheduled, here);
  fb::LaunchT& step = emit_launch(node, scheduled, 0, here);
  for (const KernelSchedule& schedule : scheduled.schedules)
    step.work.push_back(work_of(node, here(schedule.items), here(schedule.scratch_bytes)));
  const Cost cost = estimate_cost(body);
  step.flops = expression(cost.flops);
  step.bytes = expression(cost.bytes);
  step.cycles = expression(cost.cycles);
}

template <>
void GraphSteps::lower(const Custom& custom, const Node& node) {
  const auto describe = [&](const Value* value, fb::HostTensorT& tensor) {
    tensor.address = boxed(place_of(value));
    tensor.type =
        element_type(value->dtype(), fmt::format("a tensor of the custom op '{}'", custom.function));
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
