#include "kiln/compiler/budget/tensor_sizes.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "kiln/compiler/budget/upper_bounds.h"
#include "kiln/ir/analysis/remote_buffers.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/generators.h"

namespace kiln {
namespace {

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

void add_live_at_peak(const Plan& plan, TensorSizes& tensors) {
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

TensorSizes resident_weights(const Module& module) {
  TensorSizes weights;
  std::unordered_set<Literal> seen;
  for_each_node(module, [&](const Node& node) {
    if (const auto* constant = node.as<Constant>();
        constant && !constant->is_remote && seen.insert(constant->value).second)
      weights.emplace_back("a weight of " + node.source(),
                           aligned(constant->value.type().bytes()).constant());
  });
  return weights;
}

TensorSizes resident_variables(const Module& module, Pages pages) {
  TensorSizes variables;
  const auto remote = remote_buffers_of(module);
  for (const auto& [name, initial, whole] : module.variables)
    if (!remote.contains(name))
      variables.emplace_back(fmt::format("variable '{}'", name),
                             pages.mapped(initial.type().bytes().constant()));
  return variables;
}

TensorSizes largest_tensors(const Module& module, const std::vector<Plan>& plans) {
  const Pages pages;
  TensorSizes tensors = joined(resident_weights(module), resident_variables(module, pages));
  add_live_at_peak(largest_of(plans, std::identity()), tensors);
  for (const Entry& entry : module.entries)
    for (const Port& port : ports_of(entry, LateSizes(entry.graph), pages))
      if (port.bytes) tensors.emplace_back(port.name, *port.bytes);
  std::ranges::stable_sort(tensors, std::greater{}, &TensorSizes::value_type::second);
  return tensors;
}

}  // namespace kiln
