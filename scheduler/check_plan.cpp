// Replays a plan, and trusts none of the live ranges that the planner worked out.

#include <algorithm>
#include <set>
#include <unordered_set>

#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/scheduler/aliases.h"
#include "kiln/scheduler/plan.h"

namespace kiln {
namespace {

using Space = Buffer::Space;

[[noreturn]] void refuse(const Node& node, std::string_view fault) {
  throw std::logic_error(fmt::format("{}: the plan {}", node.source(), fault));
}

void check_order(const Graph& graph, const Plan& plan) {
  const EffectOrder effects = order_effects(graph);
  std::unordered_set<const Node*> done{nullptr};
  const auto is_done = [&](const Node* node) { return done.contains(node); };
  for (const Node* node : plan.order) {
    if (!std::ranges::all_of(node->operands(), is_done, &Value::producer))
      refuse(*node, "runs this before its operands are made");
    const auto earlier = effects.predecessors.find(node);
    if (earlier != effects.predecessors.end() && !std::ranges::all_of(earlier->second, is_done))
      refuse(*node, "reorders effects");
    done.insert(node);
  }
  for (const Node* node : effects.observable)
    if (!is_done(node)) refuse(*node, "leaves this effect out");
}

class Replay {
 public:
  Replay(const Graph& graph, const Plan& plan) : plan_(plan), heights_(plan.buffers.size()) {
    for (size_t height = 0; height < plan.arena.size(); ++height) heights_[plan.arena[height]] = height;
    for (const Value* output : graph.outputs()) ++uses_left_[viewed_value(output)];
    for (const Node* node : plan.order)
      for (const Value* operand : node->operands()) ++uses_left_[viewed_value(operand)];
    for (const Value* input : part(graph.inputs(), 0, plan.carried))
      if (uses_left_[input] > 0) live_[cell_of(plan.buffer_of.at(input))] = input;
  }

  void run(const Node& node) {
    for (const Value* operand : node.operands()) --uses_left_[viewed_value(operand)];
    for (const Value* result : node.results())
      if (viewed_value(result) == result) define(node, result);
    check_variables(node);
    if (const auto frame = plan_.frame_of.find(&node); frame != plan_.frame_of.end())
      check_neighbours(node, frame->second);
    for (const Value* used : joined(node.operands(), node.results())) {
      const auto found = live_.find(cell_of(plan_.buffer_of.at(used)));
      if (found != live_.end() && uses_left_[found->second] == 0) live_.erase(found);
    }
  }

  void finish() const {
    if (!unwritten_.empty())
      refuse(*plan_.order.back(), "leaves a value in a variable that is not written to it");
  }

 private:
  /// Memory that holds one value at a time. Those of the arena are in order from the bottom up.
  using Cell = std::tuple<Space, size_t, std::string_view>;

  Cell cell_of(size_t index) const {
    const Buffer& buffer = plan_.buffers[index];
    switch (buffer.space) {
      case Space::arena: return {buffer.space, heights_[index], {}};
      case Space::pool: return {buffer.space, buffer.slot, {}};
      case Space::input: return {buffer.space, static_cast<size_t>(buffer.value->index()), {}};
      case Space::output:
        return {buffer.output < plan_.carried ? Space::input : buffer.space, buffer.output, {}};
      case Space::variable: return {buffer.space, 0, buffer.variable};
      case Space::constant: break;
    }
    return {buffer.space, index, {}};
  }

  const Buffer& buffer_of(const Value* value) const { return plan_.buffers[plan_.buffer_of.at(value)]; }

  static std::string name_of(const Value* value) {
    return value->producer() ? "result of " + value->producer()->source() : "value that the loop carries";
  }

  [[noreturn]] static void refuse_overlap(const Node& node, const Value* other) {
    refuse(node, "puts this over the live " + name_of(other));
  }

  bool lies_above(size_t upper, size_t lower) const {
    std::unordered_set<size_t> seen;
    for (std::vector<size_t> pending{upper}; !pending.empty();) {
      const std::vector<size_t>& below = plan_.buffers[pending.back()].lies_above;
      pending.pop_back();
      if (std::ranges::count(below, lower) > 0) return true;
      for (const size_t next : below)
        if (heights_[next] > heights_[lower] && seen.insert(next).second) pending.push_back(next);
    }
    return false;
  }

  /// If each newcomer lies between its two neighbours, all live buffers are apart whatever their sizes.
  void check_neighbours(const Node& node, size_t buffer) const {
    const auto above = live_.upper_bound(cell_of(buffer));
    if (above != live_.end() && std::get<Space>(above->first) == Space::arena &&
        !lies_above(plan_.buffer_of.at(above->second), buffer))
      refuse_overlap(node, above->second);
    if (above != live_.begin() && !lies_above(buffer, plan_.buffer_of.at(std::prev(above)->second)))
      refuse_overlap(node, std::prev(above)->second);
  }

  bool overwrites_in_place(const Node& node, const Value* result, const Value* old) const {
    for (size_t operand = 0; operand < node.operands().size(); ++operand)
      if (viewed_value(node.operand(operand)) == old &&
          may_overwrite(alias_kind(node, operand, result->index())))
        return plan_.buffer_of.at(old) == plan_.buffer_of.at(result);
    return false;
  }

  void define(const Node& node, const Value* result) {
    const Buffer& buffer = buffer_of(result);
    const bool is_constant = buffer.space == Space::constant;
    if (is_constant ? buffer.value != result || !node.as<Constant>()
                    : buffer.space == Space::input && buffer.value->index() >= plan_.carried)
      refuse(node, "puts this in memory that is not its to write");
    if (is_constant) return;
    const Cell cell = cell_of(plan_.buffer_of.at(result));
    if (const auto old = live_.find(cell); old != live_.end()) {
      if (uses_left_[old->second] > 0 || !overwrites_in_place(node, result, old->second))
        refuse_overlap(node, old->second);
    } else if (buffer.space == Space::arena) {
      check_neighbours(node, plan_.buffer_of.at(result));
    }
    live_[cell] = result;
    const auto* read = node.as<ReadVariable>();
    if (buffer.space == Space::variable && !(read && read->variable == buffer.variable))
      unwritten_.insert(buffer.variable);
  }

  void check_variables(const Node& node) {
    if (node.op().effects().empty()) return;
    if (const auto* write = node.as<WriteVariable>()) {
      const Buffer& source = buffer_of(node.operand(0));
      unwritten_.erase(write->variable);
      if (source.space == Space::variable && source.variable == write->variable) return;
    }
    for (auto next = live_.lower_bound({Space::variable, 0, {}}); next != live_.end(); ++next)
      if (changes_variable(node, buffer_of(next->second).variable))
        refuse(node, "changes a variable under the live " + name_of(next->second));
    for (const std::string& variable : unwritten_)
      if (touches_variable(node, variable)) refuse(node, "lets this see a variable's next value too early");
  }

  const Plan& plan_;
  std::vector<size_t> heights_;  // positions in the plan's arena
  std::unordered_map<const Value*, size_t> uses_left_;
  std::map<Cell, const Value*> live_;
  std::set<std::string> unwritten_;  // variables whose storage is ahead of their value
};

}  // namespace

void check_plan(const Graph& graph, const Plan& plan) {
  check_order(graph, plan);
  Replay replay(graph, plan);
  for (const Node* node : plan.order) replay.run(*node);
  replay.finish();
}

}  // namespace kiln
