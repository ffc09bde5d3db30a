#include "kiln/scheduler/commit.h"

#include <algorithm>

#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/scheduler/aliases.h"

namespace kiln {
namespace {

using Visit = std::function<void(const StateWrite&, bool)>;

/// Empty unless the value lies in a variable's storage.
const std::string& variable_of(const Value* value, const Plan& plan) {
  return plan.buffers[plan.buffer_of.at(value)].variable;
}

StateWrite whole(const std::string& variable, const Value* value) {
  return {{Resource::Kind::variable, variable}, value->type().bytes()};
}

/// Axes that continue a run of bytes join it.
StateWrite window(const std::string& variable, const IndexMap& map, DType dtype) {
  const int64_t element = size_of(dtype);
  StateWrite write{{Resource::Kind::variable, variable}, element, map.offset * element, {}, {}, true};
  for (size_t axis = map.shape.size(); axis-- > 0;) {
    const Dim stride = map.strides[axis] * element;
    if (stride == write.bytes) {
      write.bytes *= map.shape[axis];
    } else if (map.shape[axis] != 1) {
      write.counts.insert(write.counts.begin(), map.shape[axis]);
      write.strides.insert(write.strides.begin(), stride);
    }
  }
  return write;
}

/// The part of its result that a kernel writes, if it leaves the rest where and as it is.
std::optional<IndexMap> updated_part(const Node& node, const Plan& plan) {
  const auto* kernel = node.as<Fused>();
  if (!kernel) return std::nullopt;
  const KernelBody body(*kernel->body);
  if (!body.destination || body.scatter || mentions(Fused::start_symbol(), free_symbols(body.graph)) ||
      plan.buffer_of.at(node.operand(*body.destination)) != plan.buffer_of.at(node.result()))
    return std::nullopt;
  return body.store;
}

void for_each_write(const Node& node, const Plan& plan, bool is_in_loop, const Visit& visit) {
  for (const StateWrite& write : state_writes(node, plan)) visit(write, is_in_loop);
  if (!is_control_flow(node.op()) || std::ranges::none_of(node.op().effects(), changes_state)) return;
  for (const auto& body : plan.buffers[plan.frame_of.at(&node)].bodies)
    for (const Node* inner : body->order)
      for_each_write(*inner, *body, is_in_loop || is_loop(node.op()), visit);
}

/// A buffer of the pool can also be refused a size that follows from the inputs.
bool may_fail(const Node& node, const Plan& plan) {
  return can_fail(node) || std::ranges::any_of(node.results(), [&](const Value* result) {
           return plan.buffers[plan.buffer_of.at(result)].space == Buffer::Space::pool;
         });
}

bool is_dear_to_preserve(const Node& node, const Plan& plan, bool is_short_of_memory) {
  bool is_dear = false;
  for_each_write(node, plan, false, [&](const StateWrite& write, bool /*is_in_loop*/) {
    const bool is_small = provably_at_most(write.bytes * product(write.counts), largest_small_write);
    is_dear |= write.target.kind == Resource::Kind::remote_buffer ||
               !(is_small || (write.is_window && !is_short_of_memory));
  });
  return is_dear;
}

}  // namespace

std::vector<StateWrite> state_writes(const Node& node, const Plan& plan) {
  if (const auto* write = node.as<WriteVariable>()) {
    if (variable_of(node.operand(0), plan) == write->variable) return {};
    return {whole(write->variable, node.operand(0))};
  }
  if (const auto* store = node.as<RemoteStore>()) {
    const Effect effect = store->entry.effect(Effect::Kind::write);
    const Dim bytes = node.operand(0)->type().bytes();
    if (!changes_state(effect)) return {};
    return {{effect.resource, bytes, store->entry.index * bytes, {}, {}, store->entry.entries > 1}};
  }
  if (is_alias(node.op()) || node.as<Empty>()) return {};
  std::vector<StateWrite> writes;
  for (const Value* result : node.results()) {
    const std::string& variable = variable_of(result, plan);
    const auto* read = node.as<ReadVariable>();
    if (variable.empty() || (read && read->variable == variable)) continue;
    const std::optional<IndexMap> part = updated_part(node, plan);
    writes.push_back(part ? window(variable, *part, result->dtype()) : whole(variable, result));
  }
  return writes;
}

void place_commit(std::span<Plan> stages, bool is_short_of_memory) {
  Plan* first_stage = nullptr;
  size_t first = 0;
  // Backwards, up to the last node that can fail.
  const auto search = [&](Plan& plan) {
    for (size_t position = plan.order.size(); position-- > 0;) {
      if (may_fail(*plan.order[position], plan)) return false;
      if (!is_dear_to_preserve(*plan.order[position], plan, is_short_of_memory)) continue;
      first_stage = &plan;
      first = position;
    }
    return true;
  };
  for (size_t stage = stages.size(); stage > 0 && search(stages[stage - 1]);) --stage;
  if (!first_stage) return;
  for (Plan& plan : stages.subspan(first_stage - stages.data()))
    plan.commit = &plan == first_stage ? first : 0;
}

void for_each_preserved_write(const Plan& plan, const Visit& visit) {
  for (const Node* node : std::span(plan.order).first(plan.commit.value_or(plan.order.size())))
    for_each_write(*node, plan, false, visit);
}

}  // namespace kiln
