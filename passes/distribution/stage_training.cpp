// The forward pass is cut as any model is. Every other node then goes to the backward stage on the device
// that has the activations and weights which it reads. A wire can bring any tensor to any later stage, so a
// poor choice here costs only copies.

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>
#include <utility>

#include "kiln/ir/analysis/phase.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/primitives/streams.h"
#include "kiln/passes/distribution/passes.h"
#include "kiln/scheduler/dependencies.h"

namespace kiln {
namespace {

using Nodes = std::unordered_set<const Node*>;

bool passes_on(const Node& node) { return is_view(node.op()) || node.as<StageCopy>(); }

const Value* base_of(const Value* value) {
  while (value->producer() && passes_on(*value->producer())) value = value->operand(0);
  return value;
}

std::vector<std::string> variables_of(const Node& node, Effect::Kind kind) {
  std::vector<std::string> names;
  for (const Effect& effect : node.op().effects())
    if (effect.resource.kind == Resource::Kind::variable && effect.kind == kind)
      names.push_back(effect.resource.name);
  return names;
}

class TrainingStaging {
 public:
  TrainingStaging(const Graph& graph, const TrainingStages& options)
      : graph_(graph),
        options_(options),
        effects_(order_effects(graph)),
        order_(graph.nodes().begin(), graph.nodes().end()) {}

  Staging run() {
    stage_forward();
    count_ = 2 * earliest_.count;
    if (earliest_.count == 1) return {};
    find_weights();
    bound_by_operands();
    Staging staging = stage_by_marks(graph_, order_, earliest_);
    while (gather_users_of_state(staging)) staging = stage_by_marks(graph_, order_, earliest_);
    staging.count = count_;

    Order others = order_;
    std::erase_if(others, [&](const Node* node) { return weights_.contains(node); });
    check_ties(others, staging, options_.overlap);
    choose_repeats(staging);
    return staging;
  }

 private:
  void stage_forward() {
    Order roots;
    for (const Value* output : graph_.outputs()) roots.push_back(output->producer());
    // Running statistics and counters take no part in the cut, and follow what they are made from.
    const Staging cut =
        options_.cuts_into ? stage_by_cost(with_ancestors(roots, effects_), *options_.cuts_into) : Staging();
    for (const Node* node : effects_.observable)
      if (phase_of(*node) == Phase::forward) roots.push_back(node);
    forward_ = with_ancestors(roots, effects_);
    earliest_ = stage_by_marks(graph_, forward_, cut);
    is_forward_ = {forward_.begin(), forward_.end()};
  }

  /// They are what the forward pass reads and the rest writes.
  void find_weights() {
    for (const Node* node : order_)
      if (!is_forward_.contains(node))
        for (const std::string& name : variables_of(*node, Effect::Kind::write))
          state_stages_[name] = count_ / 2;
    for (const Node* node : forward_)
      if (const auto* read = node->as<ReadVariable>(); read && state_stages_.contains(read->variable)) {
        weights_.insert(node);
        int& stage = state_stages_.at(read->variable);
        stage = std::max(stage, mirror_stage(earliest_.stage_of.at(node), count_));
      }
  }

  /// A rule reads the operands and results of its forward node, which are all still in use in that one's
  /// stage.
  void bound_by_operands() {
    std::unordered_map<const Value*, int> last_uses;  // of what follows from inputs and weights
    for (const Value* input : graph_.inputs()) last_uses[input] = 0;
    for (const Node* node : forward_) {
      if (passes_on(*node)) continue;
      const int stage = earliest_.stage_of.at(node);
      bool varies = weights_.contains(node) || node->as<HostLoad>();
      for (const Value* operand : node->operands())
        if (const auto use = last_uses.find(base_of(operand)); use != last_uses.end()) {
          use->second = std::max(use->second, stage);
          varies = true;
        }
      for (const Value* result : varies ? node->results() : Values()) last_uses[result] = stage;
    }
    for (const Node* node : order_) {
      if (is_forward_.contains(node)) continue;
      for (const Value* operand : node->operands())
        if (const auto use = last_uses.find(base_of(operand)); use != last_uses.end())
          raise(*node, mirror_stage(use->second, count_));
    }
  }

  bool raise(const Node& node, int stage) {
    int& earliest = earliest_.stage_of.try_emplace(&node, -1).first->second;
    return std::exchange(earliest, std::max(earliest, stage)) < stage;
  }

  /// Brings all that uses a weight's update, an accumulator or a moment into one stage. Gives whether any
  /// moved.
  bool gather_users_of_state(const Staging& staging) {
    bool has_moved = false;
    for (const Node* node : order_)
      for (const Effect::Kind kind : {Effect::Kind::read, Effect::Kind::write})
        for (const std::string& name :
             is_forward_.contains(node) ? std::vector<std::string>() : variables_of(*node, kind))
          if (const auto state = state_stages_.find(name); state != state_stages_.end()) {
            has_moved |= staging.stage_of.at(node) > state->second;
            state->second = std::max(state->second, staging.stage_of.at(node));
            has_moved |= raise(*node, state->second);
          }
    return has_moved;
  }

  int device_of(int stage) const { return options_.device_of(std::min(stage, mirror_stage(stage, count_))); }

  void choose_repeats(Staging& staging) {
    std::unordered_map<const Node*, std::set<int>> repeats;
    // A weight lives where it is updated, and the stages on that device read it in place.
    for (const Node* read : order_) {
      if (!weights_.contains(read)) continue;
      const int update = state_stages_.at(read->as<ReadVariable>()->variable),
                first = mirror_stage(update, count_);
      staging.stage_of[read] = first;
      for (int stage = first; stage <= update; ++stage)
        if (device_of(stage) == device_of(update)) repeats[read].insert(stage);
    }
    for (const Node* node : recomputed(staging))
      repeats[node].insert(mirror_stage(staging.stage_of.at(node), count_));
    staging.repeats = [repeats = std::move(repeats)](const Node& node, int stage) {
      return repeats.contains(&node) && repeats.at(&node).contains(stage);
    };
  }

  /// The last stage's backward pass comes at once, so only its checkpoints can give a reason to repeat any of
  /// it.
  Order recomputed(const Staging& staging) {
    if (options_.recomputation == Recomputation::off) return {};
    const bool keeps_checkpoints = options_.recomputation == Recomputation::interleaved;
    Order checkpoints = forward_, nodes = forward_;
    std::erase_if(checkpoints,
                  [&](const Node* node) { return !keeps_checkpoints || !node->as<Checkpoint>(); });
    const Order early = with_ancestors(checkpoints, effects_);
    const Nodes before_checkpoint(early.begin(), early.end());
    std::erase_if(nodes, [&](const Node* node) {
      return !node->op().effects().empty() || (keeps_checkpoints && node->as<Checkpoint>()) ||
             (staging.stage_of.at(node) == count_ / 2 - 1 && !before_checkpoint.contains(node));
    });
    return nodes;
  }

  const Graph& graph_;
  const TrainingStages& options_;
  EffectOrder effects_;
  const Order order_;
  Order forward_;
  Nodes is_forward_, weights_;
  Staging earliest_;
  int count_ = 0;
  std::map<std::string, int> state_stages_;  // of the variables that the backward stages write
};

}  // namespace

Staging stage_training(const Graph& graph, const TrainingStages& options) {
  return TrainingStaging(graph, options).run();
}

}  // namespace kiln
