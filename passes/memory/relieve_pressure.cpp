// Rematerialisation and spilling, which keep the live bytes under a ceiling. The pass simulates the graph in
// its final order. Where too much is live it evicts, as Belady's algorithm does, the tensor that frees most
// for longest at the least cost, and brings it back at its next use. `merge_duplicates` must not follow it,
// since that would undo each recomputation.
//
// An evicted tensor can be brought back at any step up to its next use. It is either in a remote buffer, or
// follows by repeatable nodes from tensors that are themselves in use for that long.

#include <algorithm>
#include <cmath>
#include <utility>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/passes/memory/passes.h"
#include "kiln/passes/memory/spill_buffers.h"
#include "kiln/passes/rebuilder.h"
#include "kiln/scheduler/aliases.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/transfer_cost.h"

namespace kiln {
namespace {

/// Without a checkpoint's say-so, no longer chain of nodes is repeated for one tensor.
constexpr size_t longest_chain = 32;

struct Shared {
  Relief relief;
  SpillBuffers buffers;
  Savings& savings;
};

/// A value, together with its views.
struct Tensor {
  int64_t bytes = 0;         // of the arena
  std::vector<size_t> uses;  // steps, ascending; the graph's return is one past its last node
  bool is_checkpoint = false;
  bool is_resident = false;
  int holds = 0;  // by the nodes that are about to run
  std::optional<std::string> spilled_to;
  double chain_cycles = 0;  // while it is dropped: to bring it back along with the dropped ones that it needs
  double burden = 0;        // the same, summed over the dropped tensors that need it
  std::vector<const Value*> needs;
};

class Rematerializer {
 public:
  Rematerializer(const Graph& graph, const Plan& plan, int64_t ceiling, Shared& shared)
      : graph_(graph), plan_(plan), ceiling_(ceiling), shared_(shared), rebuilt_(graph) {
    const EffectOrder effects = order_effects(graph);
    for (const Value* input : graph.inputs()) tensors_[input].is_resident = true;
    for (size_t step = 0; step < plan.order.size(); ++step) note(*plan.order[step], step, effects);
    for (const Value* output : graph.outputs()) tensor(output).uses.push_back(plan.order.size());
  }

  Graph run() {
    for (; now_ < plan_.order.size(); ++now_) {
      const Node& node = *plan_.order[now_];
      if (node.as<Checkpoint>()) drop_ancestors_of(viewed_value(node.result()));
      if (is_alias(node.op())) continue;
      hold(node.operands());
      bring_back(node.operands());
      add(node, now_ + 1);
    }
    hold(graph_.outputs());
    bring_back(graph_.outputs());
    for (const Node* node : plan_.order)
      for (const Value* result : node->results()) give_up_buffer(viewed_value(result));
    return rebuilt_.finish(copies_of(graph_.outputs()));
  }

 private:
  struct Repetition {
    double cycles = 0;
    size_t stale_after = 0;  // the last step at which it would give the same
  };

  /// How a tensor could be computed again.
  struct Chain {
    double cycles = 0;
    double with_dropped = 0;
    std::vector<const Value*> needs;
  };

  Tensor& tensor(const Value* value) { return tensors_.at(viewed_value(value)); }

  void note(const Node& node, size_t step, const EffectOrder& effects) {
    steps_[&node] = step;
    if (node.as<Checkpoint>()) tensor(node.result()).is_checkpoint = true;
    if (is_alias(node.op())) return;
    for (const Value* operand : node.operands()) tensor(operand).uses.push_back(step);
    for (const Value* result : node.results()) {
      const Buffer& buffer = plan_.buffers[plan_.buffer_of.at(result)];
      tensors_[result].bytes =
          buffer.space == Buffer::Space::arena ? bytes_in_arena(buffer, planned_value) : 0;
    }
    if (const auto cycles = cycles_to_repeat(node)) repetitions_[&node] = {*cycles, plan_.order.size()};
    if (const auto earlier = effects.predecessors.find(&node); earlier != effects.predecessors.end())
      for (const Node* read : earlier->second)
        if (const auto found = repetitions_.find(read); found != repetitions_.end())
          found->second.stale_after = std::min(found->second.stale_after, step);
  }

  std::optional<double> cycles_to_repeat(const Node& node) {
    if (node.as<Constant>() || node.as<Empty>() || node.as<ReadVariable>()) return 0;
    if (node.as<RemoteLoad>()) return load_cycles(tensor(node.result()).bytes);
    const auto* fused = node.as<Fused>();
    if (!fused) return std::nullopt;
    return static_cast<double>(typical_value(estimate_cost(KernelBody(*fused->body)).cycles));
  }

  /// The first use from `step` on. A checkpoint is kept for the sake of others until the end.
  std::optional<size_t> next_use(const Tensor& tensor, size_t step) const {
    const auto use = std::ranges::lower_bound(tensor.uses, step);
    if (use != tensor.uses.end()) return *use;
    return tensor.is_checkpoint ? std::optional(plan_.order.size()) : std::nullopt;
  }

  void hold(const Values& values) {
    for (const Value* value : values) ++tensor(value).holds;
  }

  Values copies_of(Values values) {
    for (Value*& value : values) {
      Value* copy = rebuilt_[viewed_value(value)];
      value =
          copy->type() == value->type()
              ? copy
              : rebuilt_.graph().add(Reshape{value->shape()}, {copy}, value->producer()->source())->result();
    }
    return values;
  }

  /// Adds a node whose operands are held and resident. Tensors with no use from step `then` on are freed.
  void add(const Node& node, size_t then) {
    int64_t needed = 0;
    for (const Value* result : node.results()) needed += tensor(result).bytes;
    for (size_t i = 0; i < node.operands().size() && !node.results().empty(); ++i)
      if (const Tensor& operand = tensor(node.operand(i));
          operand.holds == 1 && !next_use(operand, then) &&
          alias_kind(node, i, i < node.results().size() ? i : 0) == Alias::read_write)
        needed = std::max<int64_t>(needed - operand.bytes, 0);
    const Op op = is_control_flow(node.op()) ? with_relieved_bodies(node, needed) : node.op();
    if (!is_control_flow(op)) make_room(needed);
    rebuilt_.copy(node, op, copies_of(node.operands()));

    for (const Value* result : node.results()) arrive(result);
    for (const Value* operand : node.operands()) --tensor(operand).holds;
    for (const Value* used : joined(node.operands(), node.results()))
      if (tensor(used).holds == 0 && !next_use(tensor(used), then)) {
        leave(viewed_value(used));
        give_up_buffer(viewed_value(used));
      }
  }

  /// The bodies get whatever room the tensors around them cannot be made to give up.
  Op with_relieved_bodies(const Node& node, int64_t result_bytes) {
    const Buffer& frame = plan_.buffers[plan_.frame_of.at(&node)];
    make_room(result_bytes + bytes_in_arena(frame, planned_value));
    std::vector<Body> bodies = bodies_of(node.op());
    for (size_t i = 0; i < bodies.size(); ++i)
      bodies[i] = std::make_shared<Graph>(
          Rematerializer(*bodies[i], *frame.bodies[i], ceiling_ - live_bytes_ - result_bytes, shared_).run());
    return with_bodies(node.op(), bodies);
  }

  void arrive(const Value* value) {
    Tensor& arrived = tensor(value);
    if (std::exchange(arrived.is_resident, true)) return;
    live_bytes_ += arrived.bytes;
    if (arrived.bytes > 0) residents_.emplace(std::pair(steps_.at(value->producer()), value->index()), value);
    for (const Value* needed : std::exchange(arrived.needs, {}))
      tensor(needed).burden -= arrived.chain_cycles;
    arrived.chain_cycles = 0;
  }

  /// Inputs and constants are there for good.
  void leave(const Value* value) {
    if (!value->producer() || value->made_by<Constant>() || !std::exchange(tensor(value).is_resident, false))
      return;
    live_bytes_ -= tensor(value).bytes;
    residents_.erase({steps_.at(value->producer()), value->index()});
  }

  void give_up_buffer(const Value* value) {
    if (const auto buffer = std::exchange(tensor(value).spilled_to, std::nullopt))
      shared_.buffers.give_back(*buffer, value->type());
  }

  void bring_back(const Values& values) {
    std::map<size_t, std::set<const Value*>> missing;  // by the step that made them
    for (Values pending = values; !pending.empty();) {
      const Value* value = viewed_value(pending.back());
      pending.pop_back();
      if (tensor(value).is_resident || !missing[steps_.at(value->producer())].insert(value).second) continue;
      if (tensor(value).spilled_to) continue;
      hold(value->producer()->operands());
      pending = joined(std::move(pending), value->producer()->operands());
    }
    for (const auto& [step, made] : missing)
      for (const Value* value : plan_.order[step]->results())
        if (made.contains(value)) tensor(value).spilled_to ? load(value) : repeat(*value->producer());
  }

  void repeat(const Node& node) {
    add(node, now_);
    const Saving::Kind kind = node.as<Fused>() ? Saving::Kind::recomputed : Saving::Kind::spilled;
    if (const double cycles = repetitions_.at(&node).cycles; cycles > 0)
      shared_.savings.push_back({kind, node.source(), tensor(node.result()).bytes, cycles});
  }

  void load(const Value* value) {
    const Tensor& spilled = tensor(value);
    make_room(spilled.bytes);
    const std::string& source = value->producer()->source();
    rebuilt_[value] = rebuilt_.graph()
                          .add(RemoteLoad{{*spilled.spilled_to}, value->dtype(), value->shape()}, {}, source)
                          ->result();
    arrive(value);
    shared_.savings.push_back({Saving::Kind::spilled, source, spilled.bytes,
                               load_cycles(spilled.bytes) + store_cycles(spilled.bytes)});
  }

  /// Nothing if it would take a node that cannot be repeated at step `when`, or more than `most_nodes`.
  std::optional<Chain> chain_for(const Value* value, size_t when, size_t most_nodes, bool may_recompute) {
    Chain chain;
    std::unordered_set<const Value*> seen;
    double dearest_dropped = 0;
    size_t nodes = 0;
    for (std::vector<const Value*> pending{value}; !pending.empty();) {
      const Node* node = pending.back()->producer();
      pending.pop_back();
      const auto repetition = repetitions_.find(node);
      if (repetition == repetitions_.end() || repetition->second.stale_after < when || ++nodes > most_nodes ||
          (node->as<Fused>() && !may_recompute))
        return std::nullopt;
      chain.cycles += repetition->second.cycles;
      for (const Value* view : node->operands()) {
        const Value* operand = viewed_value(view);
        if (!seen.insert(operand).second || !operand->producer() || operand->made_by<Constant>()) continue;
        (next_use(tensor(operand), when) ? chain.needs : pending).push_back(operand);
        dearest_dropped = std::max(dearest_dropped, tensor(operand).chain_cycles);
      }
    }
    chain.with_dropped = chain.cycles + dearest_dropped;
    return chain;
  }

  void drop(const Value* value, Chain chain) {
    leave(value);
    tensor(value).chain_cycles = chain.with_dropped;
    for (const Value* needed : chain.needs) tensor(needed).burden += chain.with_dropped;
    tensor(value).needs = std::move(chain.needs);
  }

  void spill(const Value* value) {
    std::optional<std::string>& buffer = tensor(value).spilled_to;
    if (!buffer) {
      buffer = shared_.buffers.take(value->type());
      rebuilt_.graph().add(RemoteStore{{*buffer}}, {rebuilt_[value]}, value->producer()->source());
    }
    leave(value);
  }

  double cycles_to_spill(const Value* value) {
    const Tensor& victim = tensor(value);
    if (victim.spilled_to) return load_cycles(victim.bytes);
    const bool can_spill = shared_.relief.may_spill && victim.bytes >= shared_.relief.smallest_spill &&
                           value->type().bytes().bounds().max != unbounded;
    return can_spill ? store_cycles(victim.bytes) + load_cycles(victim.bytes) : INFINITY;
  }

  /// Evicts until `bytes` more would fit, or nothing is left to evict.
  void make_room(int64_t bytes) {
    while (live_bytes_ + bytes > ceiling_) {
      const Value* best = nullptr;
      std::optional<Chain> best_chain;
      double lowest = INFINITY;
      for (const auto& [position, value] : residents_) {
        const Tensor& victim = tensor(value);
        if (victim.holds > 0) continue;
        const size_t when = *next_use(victim, now_);
        std::optional<Chain> chain;
        if (!victim.is_checkpoint && !victim.spilled_to)
          chain = chain_for(value, when, longest_chain, shared_.relief.may_recompute);
        const double dropping = chain ? chain->with_dropped + victim.burden : INFINITY,
                     spilling = cycles_to_spill(value);
        const double score = std::min(dropping, spilling) / victim.bytes / (when - now_ + 1);
        if (score < lowest)
          std::tie(lowest, best, best_chain) =
              std::tuple(score, value, dropping <= spilling ? chain : std::nullopt);
      }
      if (!best) return;
      best_chain ? drop(best, *best_chain) : spill(best);
    }
  }

  void drop_ancestors_of(const Value* checkpoint) {
    std::unordered_set<const Value*> seen;
    for (std::vector<const Value*> pending{checkpoint}; !pending.empty();) {
      const Node* node = pending.back()->producer();
      pending.pop_back();
      for (const Value* view : node ? node->operands() : Values{}) {
        const Value* ancestor = viewed_value(view);
        const Tensor& state = tensor(ancestor);
        if (state.is_checkpoint || !seen.insert(ancestor).second) continue;
        pending.push_back(ancestor);
        if (!state.is_resident || state.bytes == 0) continue;
        if (auto chain = chain_for(ancestor, *next_use(state, now_), unbounded, true)) drop(ancestor, *chain);
      }
    }
  }

  const Graph& graph_;
  const Plan& plan_;
  const int64_t ceiling_;
  Shared& shared_;
  Rebuilder rebuilt_;
  std::unordered_map<const Node*, size_t> steps_;
  std::unordered_map<const Node*, Repetition> repetitions_;
  std::unordered_map<const Value*, Tensor> tensors_;
  std::map<std::pair<size_t, int>, const Value*> residents_;  // those that take room, oldest first
  size_t now_ = 0;
  int64_t live_bytes_ = 0;
};

}  // namespace

void relieve_pressure(Module& module, const Relief& relief, Savings& savings) {
  Shared shared{relief, SpillBuffers(module, relief.merges_buffers), savings};
  for (Entry& entry : module.entries) {
    shared.buffers.start_entry();
    const Plan plan = plan_as_written(entry.graph);
    entry.graph = Rematerializer(entry.graph, plan, relief.ceiling, shared).run();
  }
}

}  // namespace kiln
