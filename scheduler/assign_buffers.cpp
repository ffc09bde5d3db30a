// Every result starts out in the arena, where it may overwrite an operand. Whole buffers then move to
// where their values come from or must end up: a variable's storage, or an output's memory.

#include <algorithm>
#include <set>
#include <unordered_set>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/scheduler/aliases.h"
#include "kiln/scheduler/plan.h"

namespace kiln {
namespace {

using Space = Buffer::Space;

class Assignment {
 public:
  Assignment(const Graph& graph, Plan& plan, const LateSizes& late)
      : graph_(graph), plan_(plan), late_(late) {
    for (size_t step = 0; step < plan.order.size(); ++step)
      for (const Value* value : joined(plan.order[step]->operands(), plan.order[step]->results()))
        last_uses_[viewed_value(value)] = step;
    for (size_t step = 0; step < plan.order.size(); ++step)
      for (const Effect& effect : plan.order[step]->op().effects())
        if (effect.resource.may_overlap({Resource::Kind::variable}))
          steps_on_[effect.resource.kind == Resource::Kind::variable ? effect.resource.name : ""].push_back(
              step);
    for (const Value* output : graph.outputs()) last_uses_[viewed_value(output)] = plan.order.size();
  }

  void run() {
    share_buffers();
    move_reads_to_variables();
    // Overwriting what a variable gave costs a copy unless that is done in the variable.
    for (const Buffer& buffer : plan_.buffers)
      if (is_read_in_arena(buffer)) read_only_.insert(buffer.value);
    if (!read_only_.empty()) {
      share_buffers();
      move_reads_to_variables();
    }
    move_writes_to_variables();
    move_outputs();
    stage_outputs();
    move_unbounded_to_pool();
  }

 private:
  static bool is_read_in_arena(const Buffer& buffer) {
    return buffer.space == Space::arena && !buffer.is_frame() && buffer.value->made_by<ReadVariable>();
  }

  bool is_carried(const Buffer& buffer) const {
    return buffer.space == Space::input && buffer.value->index() < plan_.carried;
  }

  size_t add(Buffer buffer) {
    plan_.buffers.push_back(std::move(buffer));
    return plan_.buffers.size() - 1;
  }

  void share_buffers() {
    plan_.buffers.clear();
    steps_into_.clear();
    buffers_in_.clear();
    for (const Value* input : graph_.inputs())
      plan_.buffer_of[input] = add({.space = Space::input,
                                    .value = input,
                                    .last_step = last_uses_.contains(input) ? last_uses_.at(input) : 0});
    for (size_t step = 0; step < plan_.order.size(); ++step) {
      const Node& node = *plan_.order[step];
      for (const Value* result : node.results()) {
        const auto shared = shared_buffer(step, result->index());
        const Space space = node.as<Constant>() ? Space::constant : Space::arena;
        const size_t index = shared ? *shared : add({.space = space, .value = result, .first_step = step});
        plan_.buffers[index].last_step = last_uses_.at(viewed_value(result));
        plan_.buffer_of[result] = index;
        steps_into_[index].push_back(step);
      }
      if (is_control_flow(node.op())) plan_.frame_of[&node] = add({.first_step = step, .last_step = step});
    }
  }

  /// State is overwritten by preference, since the result is likely to be its next value.
  std::optional<size_t> shared_buffer(size_t step, size_t result) const {
    const Node& node = *plan_.order[step];
    std::optional<size_t> spare;
    for (size_t operand = 0; operand < node.operands().size(); ++operand) {
      const size_t index = plan_.buffer_of.at(node.operand(operand));
      const Buffer& buffer = plan_.buffers[index];
      const Alias alias = alias_kind(node, operand, result);
      if (alias == Alias::read_only) return index;
      if (alias == Alias::none || buffer.last_step != step || read_only_.contains(buffer.value)) continue;
      if (alias == Alias::resized && !(is_carried(buffer) && !late_.room_for(buffer.bytes()))) continue;
      if (is_carried(buffer) || is_read_in_arena(buffer)) return index;
      if (buffer.space == Space::arena && !spare) spare = index;
    }
    return spare;
  }

  /// Whether the variable's storage would hold its value whenever a node looks, and at the buffer's end.
  bool suits_variable(size_t index, const std::string& variable) {
    const Buffer& buffer = plan_.buffers[index];
    for (const size_t other : buffers_in_[variable])
      if (plan_.buffers[other].first_step <= buffer.last_step &&
          buffer.first_step <= plan_.buffers[other].last_step)
        return false;
    std::set<size_t> steps;
    for (const size_t step : joined(joined(steps_into_[index], steps_on_[variable]), steps_on_[""]))
      if (buffer.first_step <= step && step <= buffer.last_step) steps.insert(step);
    const auto is_here = [&](const Value* value) { return plan_.buffer_of.at(value) == index; };
    const auto is_new_here = [&](const Value* value) {
      return is_here(value) && viewed_value(value) == value;
    };
    bool is_current = false;
    for (const size_t step : steps) {
      const Node& node = *plan_.order[step];
      const auto* read = node.as<ReadVariable>();
      const auto* write = node.as<WriteVariable>();
      if ((read && read->variable == variable && is_here(node.result())) ||
          (write && write->variable == variable && is_here(node.operand(0)))) {
        is_current = true;
        continue;
      }
      if (std::ranges::any_of(node.results(), is_new_here)) is_current = false;
      if (is_current ? changes_variable(node, variable) : touches_variable(node, variable)) return false;
    }
    return is_current;
  }

  void try_variable(const Value* value, const std::string& variable) {
    const size_t index = plan_.buffer_of.at(value);
    Buffer& buffer = plan_.buffers[index];
    if (buffer.space != Space::arena || buffer.bytes() != value->type().bytes() ||
        !suits_variable(index, variable))
      return;
    buffer.space = Space::variable;
    buffer.variable = variable;
    buffers_in_[variable].push_back(index);
  }

  void move_reads_to_variables() {
    for (const Node* node : plan_.order)
      if (const auto* read = node->as<ReadVariable>()) try_variable(node->result(), read->variable);
  }

  void move_writes_to_variables() {
    for (const Node* node : plan_.order)
      if (const auto* write = node->as<WriteVariable>()) try_variable(node->operand(0), write->variable);
  }

  /// Results are made in the caller's memory. An output that lies anywhere else is copied at the end.
  void move_outputs() {
    for (size_t output = 0; output < graph_.outputs().size(); ++output) {
      const Dim bytes = graph_.outputs()[output]->type().bytes();
      Buffer& buffer = plan_.buffers[plan_.buffer_of.at(graph_.outputs()[output])];
      // Late sizes that are spelled differently may not have been checked to be equal in time.
      const bool fits = buffer.bytes() == bytes || !(late_.is_late(bytes) || late_.is_late(buffer.bytes()));
      const bool is_taken = output < plan_.carried && last_uses_.contains(graph_.inputs()[output]) &&
                            plan_.buffers[output].last_step >= buffer.first_step;
      if (buffer.space != Space::arena || !fits || is_taken) continue;
      buffer.space = Space::output;
      buffer.output = output;
    }
  }

  void stage_outputs() {
    const Values& outputs = graph_.outputs();
    const size_t end = plan_.order.size();
    for (size_t output = 0; output < outputs.size(); ++output) {
      // The inputs' buffers come first, in order.
      const size_t home = plan_.buffer_of.at(outputs[output]);
      if (home < plan_.carried && plan_.buffer_of.at(outputs[home]) != home)
        plan_.staging_of[output] = add({.value = outputs[output], .first_step = end, .last_step = end});
    }
  }

  /// A late size stays in the arena at its bound, or else takes the first free slot of the pool.
  void move_unbounded_to_pool() {
    std::vector<size_t> last_steps;
    for (Buffer& buffer : plan_.buffers) {
      if (buffer.space != Space::arena || buffer.is_frame()) continue;
      buffer.bound = late_.room_for(buffer.bytes());
      if (buffer.bound) continue;
      buffer.space = Space::pool;
      buffer.slot = std::ranges::find_if(last_steps, [&](size_t last) { return last < buffer.first_step; }) -
                    last_steps.begin();
      last_steps.resize(std::max(last_steps.size(), buffer.slot + 1));
      last_steps[buffer.slot] = buffer.last_step;
    }
    plan_.pool_slots = last_steps.size();
  }

  const Graph& graph_;
  Plan& plan_;
  const LateSizes& late_;
  std::unordered_map<const Value*, size_t> last_uses_;  // through a view or not
  std::unordered_set<const Value*> read_only_;
  std::unordered_map<size_t, std::vector<size_t>> steps_into_;       // each buffer
  std::unordered_map<std::string, std::vector<size_t>> steps_on_;    // each variable; with no name, any
  std::unordered_map<std::string, std::vector<size_t>> buffers_in_;  // each variable
};

}  // namespace

void assign_buffers(const Graph& graph, Plan& plan, const LateSizes& late) {
  Assignment(graph, plan, late).run();
}

}  // namespace kiln
