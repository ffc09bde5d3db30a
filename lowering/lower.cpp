#include "kiln/lowering/lower.h"

#include <algorithm>
#include <set>

#include "kiln/exec_format/shader_abi.h"
#include "kiln/ir/analysis/feeds.h"
#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/lowering/steps.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace lowering {
namespace {

void describe_tensor(EntryTables& tables, fb::TensorSpecT& spec, const std::string& name,
                     const TensorType& type) {
  spec.name = name;
  spec.type = element_type(type.dtype, fmt::format("the input or output '{}'", name));
  for (const Dim size : type.shape) {
    spec.shape.push_back(tables.expression(size));
    spec.shape_text.push_back(brief(size));
  }
}

void describe_inputs(EntryTables& tables, const Entry& entry) {
  fb::EntryT& out = tables.out;
  out.name = entry.name;
  for (const Dim symbol : input_symbols(entry.graph)) {
    append(out.symbols) = describe_symbol(symbol);
    out.planned_symbols.push_back(planned_value(symbol));
  }
  for (const Value* input : entry.graph.inputs())
    describe_tensor(tables, append(out.inputs), entry.input_names[input->index()], input->type());
  for (const auto& [name, fingerprint] : entry.frozen_inputs)
    append(out.frozen_inputs) = {.name = name, .fingerprint = fingerprint};
  for (const Feed& feed : feeds_of(entry.graph)) {
    fb::TensorSpecT& spec = append(feed.is_outfeed ? out.streamed_outputs : out.streamed_inputs);
    describe_tensor(tables, spec, feed.name, feed.type);
    spec.depth = feed.depth;
    spec.keeps_last = feed.keeps_last;
  }
}

/// Once its late symbols are defined.
void describe_outputs(EntryTables& tables, const Entry& entry) {
  for (size_t i = 0; i < entry.output_names.size(); ++i) {
    const Value* output = entry.graph.outputs()[i];
    fb::TensorSpecT& spec = append(tables.out.outputs);
    describe_tensor(tables, spec, entry.output_names[i], output->type());
    while (output->made_by<Reshape>()) output = output->operand(0);
    if (!output->producer()) spec.passed_input = static_cast<int>(output->index());
  }
}

class EntryLowering {
 public:
  EntryLowering(ModuleTables& module, const Entry& entry, const Plan& plan, fb::EntryT& out)
      : entry_(entry), plan_(plan), out_(out), tables_(module, entry.graph, out) {}

  void lower() {
    describe_inputs(tables_, entry_);
    describe_allocations(GraphSteps(tables_, entry_.graph, plan_, surroundings()).lower());
    describe_outputs(tables_, entry_);
    out_.is_transactional = true;
    for (uint32_t i = 0; i < tables_.module.module.variables.size(); ++i)
      if (!contains(tables_.written_variables, i)) out_.read_only_variables.push_back(i);
  }

 private:
  Surroundings surroundings() {
    Surroundings all{.arena = tables_.start_of(fb::Space::Arena).address};
    for (uint32_t i = 0; i < entry_.graph.inputs().size(); ++i)
      all.inputs.push_back(tables_.start_of(fb::Space::Input, i));
    for (uint32_t i = 0; i < entry_.graph.outputs().size(); ++i) {
      const auto is_late = [&](Dim size) { return tables_.late.is_late(size); };
      all.outputs.push_back({.address = tables_.start_of(fb::Space::Output, i).address,
                             .grows = std::ranges::any_of(entry_.graph.outputs()[i]->shape(), is_late)});
    }
    return all;
  }

  void describe_allocations(const std::vector<uint32_t>& first_steps) {
    const ArenaLayout& layout = tables_.layout_of(plan_);
    out_.arena_bytes = layout.bytes;
    for (const size_t index : plan_.arena) {
      const Buffer& buffer = plan_.buffers[index];
      const uint32_t first = first_steps[buffer.first_step];
      const uint32_t end =
          buffer.last_step < plan_.order.size() ? first_steps[buffer.last_step + 1] : out_.steps.size();
      if (first < end)
        append(out_.allocations) = {.source = plan_.order[buffer.first_step]->source(),
                                    .offset = layout.offsets[index],
                                    .bytes = layout.sizes[index],
                                    .first_step = first,
                                    .last_step = end - 1};
    }
  }

  const Entry& entry_;
  const Plan& plan_;
  fb::EntryT& out_;
  EntryTables tables_;
};

void describe_variable(ModuleTables& tables, const Variable& variable, bool keeps_initial_value_remote,
                       fb::VariableT& out) {
  const TensorType& type = variable.initial.type();
  out = {.name = variable.name,
         .type = element_type(type.dtype, fmt::format("the variable '{}'", variable.name)),
         .shape = evaluate(type.shape)};
  out.remote_buffer = tables.remote_buffer_number(variable.name);
  if (variable.whole) {
    out.shape = evaluate(*variable.whole);
    out.is_partitioned = true;
  }
  const Array initial = variable.initial.array();
  if (std::ranges::all_of(initial.bytes(), [](std::byte byte) { return byte == std::byte{0}; })) return;
  std::tie(out.initial_segment, out.initial_offset) =
      tables.place_constant(variable.initial, keeps_initial_value_remote || out.remote_buffer >= 0);
}

void describe_remote_buffer(const std::string& name, const RemoteBuffer& buffer, fb::RemoteBufferT& out) {
  const int64_t bytes = (buffer.type.bytes() * buffer.entries).bounds().max;
  if (bytes == unbounded)
    fail("the remote buffer '{}' holds {}, whose size has no bound; give one with --dim NAME=MIN:MAX", name,
         buffer.type);
  out = {.name = name, .bytes = static_cast<uint64_t>(bytes)};
}

void expect_overlays_called(const Module& module) {
  std::set<std::string> called;
  for_each_node(module, [&](const Node& node) {
    if (const auto* call = node.as<Invoke>()) called.insert(call->overlay);
  });
  for_each_node(module, [&](const Node& node) {
    if (const auto* load = node.as<RemoteCodeLoad>(); load && !called.contains(load->overlay))
      fail("{}: no call whose results are needed names the overlay '{}'", node.source(), load->overlay);
  });
}

}  // namespace
}  // namespace lowering

LoweredProgram lower(const Module& module, const std::vector<Plan>& plans, ScheduleTable& schedules,
                     const LoweringOptions& options) {
  using namespace lowering;
  expect_overlays_called(module);
  LoweredProgram program;
  fb::ExecutableT& out = program.contents.description;
  ModuleTables shared{module, schedules};
  for (size_t i = 0; i < module.entries.size(); ++i)
    EntryLowering(shared, module.entries[i], plans[i], append(out.entries)).lower();
  for (const Variable& variable : module.variables)
    describe_variable(shared, variable, options.keeps_initial_values_remote, append(out.variables));
  for (const auto& [name, buffer] : shared.remote_buffers)
    describe_remote_buffer(name, buffer, append(out.remote_buffers));
  for (const Cpu* cpu : schedules.cpus())
    append(out.images) = {.target = std::string(cpu->name),
                          .architecture = std::string(cpu->architecture),
                          .features = cpu->features};
  for (const Gpu* gpu : schedules.gpus())
    append(out.images) = {.target = std::string(gpu->name),
                          .architecture = std::string(exec_format::gpu_architecture)};
  for (const auto& [key, value] : module.metadata) append(out.metadata) = {.key = key, .value = value};
  out.kernel_names = std::move(shared.kernel_names);
  out.functions = std::move(shared.functions);
  out.overlays = std::move(shared.overlays);
  out.kernel_overlays = std::move(shared.kernel_overlays);
  out.io_workers = shared.has_io_work ? options.io_workers : 0;
  if (!shared.segments.back().is_used()) shared.segments.pop_back();
  for (const WeightSegment& segment : shared.segments) program.contents.segments.push_back(segment.source());
  program.kernels = std::move(shared.kernels);
  return program;
}

fb::EntryT describe_signature(const Entry& entry) {
  using namespace lowering;
  fb::EntryT out;
  const Module none;
  ScheduleTable no_kernels(std::vector<const Cpu*>{});
  ModuleTables shared{none, no_kernels};
  EntryTables tables(shared, entry.graph, out);
  describe_inputs(tables, entry);
  for (const Check* check : PendingChecks(entry.graph).take_ready(nullptr))
    append(out.checks) = tables.describe(*check);
  for (const Node* node : entry.graph.nodes())
    for (const Dim symbol : defined_symbols(node->op())) tables.define(symbol);
  describe_outputs(tables, entry);
  out.arena_bytes = tables.expression(0);
  return out;
}

}  // namespace kiln
