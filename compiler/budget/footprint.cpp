#include "kiln/compiler/budget/footprint.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "kiln/compiler/budget/program_size.h"
#include "kiln/compiler/budget/tensor_sizes.h"
#include "kiln/exec_format/container.h"
#include "kiln/ir/analysis/feeds.h"
#include "kiln/ir/analysis/remote_buffers.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/scheduler/commit.h"

namespace kiln {
namespace {

// Typical sizes, for a program that has not been lowered yet.
constexpr int64_t description_bytes_per_node = 200;
constexpr int64_t code_bytes_per_kernel = 6 << 10;

int64_t pool_bytes(const Plan& plan, const LateSizes& late, Pages pages) {
  Ints slots(plan.pool_slots);
  int64_t in_bodies = 0;
  for (const Buffer& buffer : plan.buffers) {
    for (const auto& body : buffer.bodies) in_bodies += pool_bytes(*body, late, pages);
    if (buffer.space != Buffer::Space::pool) continue;
    const std::string& source = plan.order[std::min(buffer.first_step, plan.order.size() - 1)]->source();
    slots[buffer.slot] =
        std::max(slots[buffer.slot], pages.mapped_by_doubling(at_bound(buffer.bytes(), late, source)));
  }
  return std::reduce(slots.begin(), slots.end(), in_bodies);
}

void expect_bounded(const Plan& plan) {
  for (const size_t index : plan.arena) {
    const Buffer& buffer = plan.buffers[index];
    for (const auto& body : buffer.bodies) expect_bounded(*body);
    if (!buffer.is_frame() && !bound_of(buffer.room(), {}))
      at_bound(buffer.room(),
               "the result of " + plan.order[std::min(buffer.first_step, plan.order.size() - 1)]->source());
  }
}

/// A port with no bound is left out of the budget if only the caller holds it. That is not so where a GPU or
/// a queue `holds` a copy.
void add_ports(const Entry& entry, const Role& role, bool holds, const LateSizes& late, Pages pages,
               Footprint& footprint) {
  for (const auto& [name, is_input, index, bytes] : ports_of(entry, late, pages)) {
    const int64_t copies = (is_input ? role.input_copies : role.output_copies)[index];
    const Value* value = (is_input ? entry.graph.inputs() : entry.graph.outputs())[index];
    if (!bytes && copies == 1 && !holds)
      footprint.left_out.push_back(name);
    else if (copies > 0)
      (is_input ? footprint.inputs : footprint.outputs) +=
          copies * (bytes ? *bytes : at_bound(value->type().bytes(), late, name));
  }
}

/// The loader keeps windows of a variable until they come to its size, and then all of it.
int64_t journal_bytes(const Module& module, const Plan& plan, const LateSizes& late) {
  using exec_format::journal_record_bytes;
  struct Kept {
    int64_t windows = 0, whole = 0;
  };
  std::map<std::string, Kept> kept;
  for_each_preserved_write(plan, [&](const StateWrite& write, bool is_in_loop) {
    auto& [windows, whole] = kept[write.target.name];
    if (write.target.kind == Resource::Kind::remote_buffer) {
      // Only the records are in memory.
      windows +=
          journal_record_bytes * (is_in_loop ? remote_buffers_of(module).at(write.target.name).entries : 1);
      return;
    }
    const int64_t size = std::ranges::find(module.variables, write.target.name, &Variable::name)
                             ->initial.type()
                             .bytes()
                             .constant();
    if (write.is_window) {
      const auto most = late.upper_bound((write.bytes + journal_record_bytes) * product(write.counts));
      windows = std::min(
          windows + (most && !is_in_loop ? std::clamp<int64_t>(most->bounds().max, 0, size) : size), size);
    }
    if (!write.is_window || windows == size) whole = size + journal_record_bytes;
  });
  int64_t bytes = 0;
  for (const auto& [name, each] : kept) bytes += each.windows + each.whole;
  return bytes;
}

int64_t sum_of(const TensorSizes& tensors) {
  int64_t sum = 0;
  for (const auto& tensor : tensors) sum += tensor.second;
  return sum;
}

}  // namespace

std::vector<std::pair<std::string_view, int64_t>> Footprint::parts() const {
  return {{"arena", arena},         {"inputs", inputs},
          {"outputs", outputs},     {"weights", weights},
          {"variables", variables}, {"scratch", each_worker * (is_on_gpu ? 1 : workers)},
          {"program", program}};
}

int64_t Footprint::total() const {
  int64_t sum = 0;
  for (const auto& part : parts()) sum += part.second;
  return sum;
}

void Footprint::add_workers_within(int64_t budget) {
  workers = static_cast<int>(std::min<int64_t>(workers + (budget - total()) / each_worker, most_workers));
}

Footprint FootprintMeter::measure(const Module& module, const std::vector<Plan>& plans) {
  const Pages pages(schedules_.cpus());
  Footprint footprint{
      .weights = pages.mapped(sum_of(resident_weights(module))) * weight_copies(is_compressed_),
      .variables = sum_of(resident_variables(module, pages)) * replicas_,
      .is_on_gpu = !schedules_.gpus().empty()};
  std::unordered_set<const ScheduledKernel*> kernels;
  std::map<int, int64_t> arenas;  // by device
  int64_t scratch = 0, pools = 0;
  for (size_t i = 0; i < plans.size(); ++i) {
    const Entry& entry = module.entries[i];
    const LateSizes late(entry.graph);
    expect_bounded(plans[i]);
    pools += pool_bytes(plans[i], late, pages);
    if (const int64_t bytes = journal_bytes(module, plans[i], late))
      footprint.variables += pages.mapped(bytes) * roles_[i].journals * replicas_;
    arenas[roles_[i].device] =
        std::max(arenas[roles_[i].device], pages.mapped(arena_bytes(plans[i], largest_sizes)));
    const bool holds_ports =
        footprint.is_on_gpu || roles_[i].later_stages > 0 || (i > 0 && roles_[i - 1].later_stages > 0);
    add_ports(entry, roles_[i], holds_ports, late, pages, footprint);
    for (const Feed& feed : feeds_of(entry.graph))
      (feed.is_outfeed ? footprint.outputs : footprint.inputs) +=
          (feed.depth + 1) * replicas_ * pages.mapped(feed.type.bytes().constant());
    for_each_node(entry.graph, [&](const Node& node) {
      if (!node.as<Constant>())
        footprint.program += description_bytes_per_node + bytes_per_decoded_step * replicas_;
      const auto* kernel = node.as<Fused>();
      if (!kernel) return;
      const ScheduledKernel& scheduled = schedules_[kernel->body];
      kernels.insert(&scheduled);
      const auto make_room_for = [&](Dim bytes) {
        scratch = std::max(
            scratch, at_bound(bytes.substitute(scheduled.symbols_in(*kernel->body)), late, node.source()));
      };
      for (const KernelSchedule& schedule : scheduled.schedules) make_room_for(schedule.scratch_bytes);
      for (const GpuSchedule& schedule : scheduled.gpu_schedules) make_room_for(schedule.scratch_bytes);
    });
  }
  for (const auto& [device, bytes] : arenas) footprint.arena += bytes * replicas_;
  footprint.arena += pools * replicas_;
  footprint.each_worker =
      (pages.mapped(scratch) + pages.mapped(stack_bytes)) * std::ssize(arenas) * replicas_;
  footprint.program += std::ssize(kernels) * code_bytes_per_kernel * (std::ssize(schedules_.cpus()) + 1);
  return footprint;
}

Footprint fixed_footprint(const Module& module, bool is_compressed) {
  const Pages pages;
  Footprint footprint{.weights = sum_of(resident_weights(module)) * weight_copies(is_compressed),
                      .variables = sum_of(resident_variables(module, pages))};
  for (const Entry& entry : module.entries)
    for (const Port& port : ports_of(entry, LateSizes(entry.graph), pages))
      (port.is_input ? footprint.inputs : footprint.outputs) += port.bytes.value_or(0);
  for_each_node(module, [&](const Node& node) {
    if (is_anchor(node.op())) footprint.program += 2 * code_bytes_per_kernel;
  });
  return footprint;
}

}  // namespace kiln
