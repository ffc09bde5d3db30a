#include "kiln/compiler/budget/footprint.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/shader_abi.h"
#include "kiln/ir/analysis/feeds.h"
#include "kiln/ir/analysis/remote_buffers.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/shape/largest_value.h"
#include "kiln/scheduler/commit.h"
#include "kiln/support/dimension_names.h"

namespace kiln {
namespace {

using Tensors = std::vector<std::pair<std::string, int64_t>>;

/// The part of a thread's stack that the loader and the kernels touch.
constexpr int64_t stack_bytes = 32 << 10;
/// What the loader keeps for a step that it has decoded.
constexpr int64_t bytes_per_decoded_step = 320;

// Typical sizes, for a program that has not been lowered yet.
constexpr int64_t description_bytes_per_node = 200;
constexpr int64_t code_bytes_per_kernel = 6 << 10;

/// Larger sizes are of no use to anyone, and their sums could overflow.
constexpr int64_t largest_size = int64_t{1} << 50;

/// Rounds sizes up to what the loader maps, on the system with the largest pages that a file can run on.
class Pages {
 public:
  explicit Pages(std::span<const Cpu* const> cpus = {}) {
    // Linux on Arm is built for pages of 4, 16 or 64 KiB.
    if (std::ranges::count(cpus, "aarch64", &Cpu::architecture) > 0) bytes_ = 64 << 10;
  }

  int64_t mapped(int64_t bytes) const {
    return static_cast<int64_t>(exec_format::mapped_bytes(std::max<int64_t>(bytes, 1), bytes_));
  }
  /// A late size grows by doubling, and so may reach into one more huge page.
  int64_t mapped_by_doubling(int64_t bytes) const {
    return std::min<int64_t>(mapped(2 * bytes), mapped(bytes) + exec_format::huge_page_bytes);
  }

 private:
  uint64_t bytes_ = exec_format::segment_alignment;
};

std::optional<int64_t> bound_of(Dim bytes, const LateSizes& late) {
  const std::optional<Dim> bound = late.upper_bound(bytes);
  if (!bound || bound->bounds().max > largest_size) return std::nullopt;
  return std::max<int64_t>(largest_value(*bound), 0);
}

/// `holder` names what has that size.
int64_t at_bound(Dim bytes, std::string_view holder = "a tensor") {
  if (const auto bound = bound_of(bytes, {})) return *bound;
  Shape symbols;
  bytes.collect_symbols(symbols);
  std::string names, options;
  for (const Dim symbol : symbols) {
    if (symbol.bounds().max != unbounded) continue;
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", *symbol.symbol_name());
    options += fmt::format(" --dim {}={}:MAX", declared_name(*symbol.symbol_name()),
                           std::max<int64_t>(symbol.bounds().min, 1));
  }
  if (names.empty())
    throw NoBound(fmt::format(
        "a memory budget needs a useful bound on every size, and {} bytes has none; give --dim NAME=MIN:MAX",
        bytes));
  throw NoBound(fmt::format(
      "a memory budget needs an upper bound on {}, because {} grows with it and is not sliced; give{}", names,
      holder, options));
}

int64_t at_bound(Dim bytes, const LateSizes& late, const std::string& source) {
  const std::optional<Dim> bound = late.upper_bound(bytes);
  if (!bound)
    throw NoBound(fmt::format(
        "{}: a memory budget needs a bound on every size, but here one depends on data and has none",
        source));
  return at_bound(*bound);
}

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

/// An entry's inputs and outputs, under their descriptions. Those that have no bound have no size.
struct Port {
  std::string name;
  bool is_input;
  size_t index;
  std::optional<int64_t> bytes;
};

std::vector<Port> ports_of(const Entry& entry, const LateSizes& late, Pages pages) {
  std::vector<Port> ports;
  ports.reserve(entry.input_names.size() + entry.output_names.size());
  for (size_t i = 0; i < entry.input_names.size(); ++i)
    ports.push_back({fmt::format("input '{}'", entry.input_names[i]), true, i,
                     bound_of(entry.graph.inputs()[i]->type().bytes(), late)});
  for (size_t i = 0; i < entry.output_names.size(); ++i) {
    const Dim bytes = entry.graph.outputs()[i]->type().bytes();
    std::optional<int64_t> most = bound_of(bytes, late);
    if (most) most = late.is_late(bytes) ? pages.mapped_by_doubling(*most) : pages.mapped(*most);
    ports.push_back({fmt::format("output '{}'", entry.output_names[i]), false, i, most});
  }
  return ports;
}

/// One that has no bound is left out if it is the caller's alone, and not one that a GPU or a queue `holds`
/// too.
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

Tensors resident_weights(const Module& module) {
  Tensors weights;
  std::unordered_set<Literal> seen;
  for_each_node(module, [&](const Node& node) {
    if (const auto* constant = node.as<Constant>();
        constant && !constant->is_remote && seen.insert(constant->value).second)
      weights.emplace_back("a weight of " + node.source(),
                           aligned(constant->value.type().bytes()).constant());
  });
  return weights;
}

Tensors resident_variables(const Module& module, Pages pages) {
  Tensors variables;
  const auto remote = remote_buffers_of(module);
  for (const auto& [name, initial, whole] : module.variables)
    if (!remote.contains(name))
      variables.emplace_back(fmt::format("variable '{}'", name),
                             pages.mapped(initial.type().bytes().constant()));
  return variables;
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

int64_t sum_of(const Tensors& tensors) {
  int64_t sum = 0;
  for (const auto& tensor : tensors) sum += tensor.second;
  return sum;
}

/// What the loader makes of an entry for one replica.
int64_t decoded_bytes(const fb::EntryT& entry, int64_t io_stack_bytes) {
  int64_t bytes = std::ssize(entry.steps) * bytes_per_decoded_step +
                  std::ssize(entry.expressions) * 2 * int64_t{sizeof(int64_t)} + io_stack_bytes;
  for (size_t i = 0; entry.pipeline && i < entry.pipeline->stages.size(); ++i)
    bytes += decoded_bytes(*entry.pipeline->stages[i]->entry, io_stack_bytes);
  return bytes;
}

/// A driver's code is taken to be as large as the SPIR-V. Each stage has a queue, and so do the variables.
int64_t device_program_bytes(const exec_format::Contents& contents) {
  int64_t code = 0, stages = 1;
  for (const auto& image : contents.description.images)
    code = std::max<int64_t>(code, contents.segments[image->segment].bytes);
  for (const auto& entry : contents.description.entries)
    if (entry->pipeline) stages = std::max(stages, std::ssize(entry->pipeline->stages));
  const int64_t queues =
      (stages + (contents.description.variables.empty() ? 0 : 1)) * contents.description.replicas;
  return code + queues * exec_format::batches_in_flight * exec_format::batch_argument_bytes;
}

const Measure largest_sizes = [](Dim bytes) { return at_bound(bytes); };

/// Of the plans, that with the largest arena.
template <class Plans, class Dereference>
const Plan& largest_of(const Plans& plans, Dereference plan_of) {
  return plan_of(*std::ranges::max_element(
      plans, {}, [&](const auto& plan) { return arena_bytes(plan_of(plan), largest_sizes); }));
}

/// The sizes of a slice are in symbols that mean nothing to a reader.
std::string describe(const Buffer& buffer) {
  const std::string shape = brief(buffer.value->shape());
  const bool is_of_slice = buffer.room() != buffer.bytes() || shape.find("floordiv") != std::string::npos;
  return is_of_slice ? fmt::format("a tensor of {}", buffer.value->dtype())
                     : fmt::format("{}{}", buffer.value->dtype(), shape);
}

void add_live_at_peak(const Plan& plan, Tensors& tensors) {
  Ints live(plan.order.size() + 2);
  for (const size_t index : plan.arena) {
    const Buffer& buffer = plan.buffers[index];
    live[buffer.first_step] += bytes_in_arena(buffer, largest_sizes);
    live[buffer.last_step + 1] -= bytes_in_arena(buffer, largest_sizes);
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  const size_t peak = std::ranges::max_element(live) - live.begin();
  for (const size_t index : plan.arena) {
    const Buffer& buffer = plan.buffers[index];
    if (peak < buffer.first_step || peak > buffer.last_step) continue;
    if (buffer.is_frame())
      add_live_at_peak(largest_of(buffer.bodies, [](const auto& body) -> const Plan& { return *body; }),
                       tensors);
    else if (const Node* producer = buffer.value->producer())
      tensors.emplace_back(fmt::format("{} at {}", describe(buffer), producer->source()),
                           at_bound(buffer.room()));
  }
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

int64_t program_bytes(exec_format::Contents& contents, const ScheduleTable& schedules) {
  const Pages pages(schedules.cpus());
  fb::ExecutableT& description = contents.description;
  // The options name the budget, and the smallest budget must not depend on how long that makes them.
  std::string options = std::exchange(description.options, {});
  const int64_t head = pages.mapped(static_cast<int64_t>(exec_format::head_bytes(contents))) +
                       pages.mapped(std::ssize(options));
  description.options = std::move(options);

  const auto segment_bytes = [&](size_t segment) {
    return pages.mapped(static_cast<int64_t>(contents.segments[segment].bytes));
  };
  if (!schedules.gpus().empty()) return device_program_bytes(contents);
  // Every image is read for its checksums. One is then copied, and so is one of its overlays.
  int64_t images = 0, copies = 0;
  for (const auto& image : description.images) {
    int64_t overlay = 0;
    for (const uint32_t segment : image->overlay_segments)
      overlay = std::max(overlay, segment_bytes(segment));
    images += segment_bytes(image->segment);
    copies = std::max(copies, segment_bytes(image->segment) + overlay);
  }
  int64_t decoded = 0;
  for (const auto& entry : description.entries)
    decoded += decoded_bytes(*entry, description.io_workers * pages.mapped(stack_bytes));
  return head + images + copies + decoded * (description.replicas == 1 ? 1 : description.replicas + 1);
}

Tensors largest_tensors(const Module& module, const std::vector<Plan>& plans) {
  const Pages pages;
  Tensors tensors = joined(resident_weights(module), resident_variables(module, pages));
  add_live_at_peak(largest_of(plans, std::identity()), tensors);
  for (const Entry& entry : module.entries)
    for (const Port& port : ports_of(entry, LateSizes(entry.graph), pages))
      if (port.bytes) tensors.emplace_back(port.name, *port.bytes);
  std::ranges::stable_sort(tensors, std::greater{}, &Tensors::value_type::second);
  return tensors;
}

}  // namespace kiln
