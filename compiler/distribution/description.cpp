// Records stages and replicas in the executable.
#include <algorithm>
#include <set>

#include "kiln/compiler/distribution/distribution.h"
#include "kiln/exec_format/container.h"
#include "kiln/lowering/lower.h"

namespace kiln {
namespace {

/// As `fb::Variable::device` has them.
std::map<std::string, int> devices_of_variables(const Module& module, const std::vector<Role>& roles) {
  constexpr int several_devices = -2;
  std::map<std::string, int> devices;
  std::set<std::string> written;
  for (size_t i = 0; i < roles.size(); ++i)
    for (const Node* node : module.entries[i].graph.nodes())
      for (const Effect& effect : node->op().effects()) {
        if (effect.resource.kind != Resource::Kind::variable &&
            effect.resource.kind != Resource::Kind::remote_buffer)
          continue;
        if (int& device = devices.try_emplace(effect.resource.name, roles[i].device).first->second;
            device != roles[i].device)
          device = several_devices;
        if (effect.kind != Effect::Kind::read) written.insert(effect.resource.name);
      }
  std::erase_if(devices, [&](const auto& entry) { return !written.contains(entry.first); });
  return devices;
}

}  // namespace

std::unique_ptr<fb::PipelineT> Distribution::describe(const Pipeline& pipeline, size_t first,
                                                      const Module& module,
                                                      fb::ExecutableT& description) const {
  auto out = std::make_unique<fb::PipelineT>();
  out->outputs = pipeline.outputs;
  out->schedule = static_cast<fb::Schedule>(options_.schedule);
  out->batch = options_.batch_serialization;
  out->packed_bytes = std::min<int64_t>(options_.merge_limit, exec_format::most_packed_bytes);
  if (pipeline.training) {
    out->round = pipeline.training->accumulate;
    out->round_counter = std::ranges::find(module.variables, pipeline.training->counter, &Variable::name) -
                         module.variables.begin();
  }
  for (int index = 0; index < std::ssize(pipeline.inputs); ++index) {
    const StageOptions options = options_of(pipeline, index);
    fb::StageT& stage = *out->stages.emplace_back(std::make_unique<fb::StageT>());
    stage.entry = std::move(description.entries[first + index]);
    stage.inputs = pipeline.inputs[index];
    stage.device = *options.device;
    stage.threads = options.threads.value_or(0);
    stage.fifo_depth = options.fifo_depth.value_or(0);
    stage.cycles = static_cast<uint64_t>(estimate_cycles(module.entries[first + index].graph));
  }
  return out;
}

void Distribution::describe(const Module& module, fb::ExecutableT& description) const {
  std::vector<std::unique_ptr<fb::EntryT>> entries;
  size_t next = 0;
  for (const auto& [training, is_independent, pipeline, batch_symbol] : entry_points_) {
    auto entry = pipeline ? std::make_unique<fb::EntryT>(describe_signature(pipeline->whole))
                          : std::move(description.entries[next]);
    if (pipeline) entry->pipeline = describe(*pipeline, next, module, description);
    entry->is_independent = is_independent;
    entry->batch_symbol = batch_symbol;
    entry->repeat_count = options_.repeat_count.value_or(0);
    entries.push_back(std::move(entry));
    next += pipeline ? pipeline->inputs.size() : 1;
  }
  const bool has_stages = next > entries.size();
  description.entries = std::move(entries);
  description.replicas = options_.replicas;
  // Along a snake, each stage is the neighbour of the next.
  description.selection_order = options_.selection_order == SelectionOrder::hoof ? fb::SelectionOrder::Hoof
                                : options_.selection_order == SelectionOrder::snake ||
                                        (options_.selection_order == SelectionOrder::automatic && has_stages)
                                    ? fb::SelectionOrder::Snake
                                    : fb::SelectionOrder::Zigzag;
  const std::map<std::string, int> devices = devices_of_variables(module, roles_);
  for (const auto& variable : description.variables)
    if (devices.contains(variable->name)) variable->device = devices.at(variable->name);
}

}  // namespace kiln
