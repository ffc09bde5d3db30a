// Each member is computed in the last sweep that needs it, from the nearest tensors that are cheap to carry
// there.

#include "kiln/passes/slicing/sweeps.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/passes/rewrite.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/transfer_cost.h"

namespace kiln::slicing {
namespace {

/// No file system is sure to take a larger file.
constexpr int64_t largest_spill = int64_t{1} << 42;

class Planner {
 public:
  Planner(const Graph& graph, const Region& region, const LargestSizes& sizes, const Carrying& carrying,
          Sweeps& sweeps)
      : graph_(graph), region_(region), sizes_(sizes), carrying_(carrying), sweeps_(sweeps) {}

  void run() {
    for (const Node* node : graph_.nodes()) find_earliest(*node);
    sweeps_.all.resize(last_ + 1);
    find_whole_values();
    find_costs();
    for (const Node* node : graph_.nodes()) {
      const Facts& facts = facts_.at(node);
      if (!region_.find(node) || (facts.is_remade && facts.is_needed_whole))
        sweeps_.all[facts.ready_for].before.push_back(node);
    }
    for (int sweep = last_; sweep-- > 0;) gather(sweep);
  }

 private:
  struct Facts {
    int sweep = 0;      // of a member: the first that can compute it
    int ready_for = 0;  // the first that can use all of it
    /// A member that would be larger than what it is made from, and so is never stored.
    bool is_remade = false;
    bool is_needed_whole = false;
    bool is_sink = false;
    bool is_computed_anyway = false;  // in its first sweep
    bool is_carried = false;          // to later sweeps that need it, rather than computed in them
    double cycles = 0;                // to have it in such a sweep
  };

  Facts& facts_of(const Value* value) { return facts_[value->producer()]; }

  void find_earliest(const Node& node) {
    // Effects keep their order, and a node may use any size that has been defined before it.
    int whole = node.op().effects().empty() ? after_sizes_ : after_effects_, sweep = after_sizes_;
    for (size_t i = 0; i < node.operands().size(); ++i) {
      const Facts& operand = facts_of(node.operand(i));
      whole = std::max(whole, operand.ready_for);
      sweep = std::max(sweep, region_.streams(node, i) ? operand.sweep : operand.ready_for);
    }
    const bool is_member = region_.find(&node) != nullptr, is_remade = is_member && expands(node);
    const Facts& facts = facts_[&node] = {sweep, is_member && !is_remade ? sweep + 1 : whole, is_remade};
    last_ = std::max(last_, facts.ready_for);
    if (!node.op().effects().empty()) after_effects_ = whole;
    if (!defined_symbols(node.op()).empty()) after_sizes_ = whole;
  }

  bool expands(const Node& node) {
    if (!is_free(node.op())) return false;
    return !is_view(node.op()) || node.as<Broadcast>() || node.as<View>() || !region_.streams(node, 0) ||
           facts_of(node.operand(0)).is_remade;
  }

  void find_whole_values() {
    for (const Value* output : graph_.outputs()) facts_of(output).is_needed_whole = true;
    for (const Node* node : graph_.nodes() | std::views::reverse) {
      Facts& facts = facts_.at(node);
      const Member* member = region_.find(node);
      const bool runs_whole = !member || (facts.is_remade && facts.is_needed_whole);
      if (!runs_whole && facts.is_needed_whole) sweeps_.kept.insert(node->result());
      facts.is_sink = !runs_whole && facts.is_needed_whole;
      facts.is_computed_anyway |= facts.is_sink;
      for (size_t i = 0; i < node->operands().size(); ++i) {
        Facts& operand = facts_of(node->operand(i));
        operand.is_needed_whole |= runs_whole || !region_.streams(*node, i);
        operand.is_computed_anyway |= facts.is_computed_anyway && operand.sweep == facts.sweep;
      }
    }
  }

  bool would_spill(const Value* value) const {
    return carrying_.may_spill && sizes_.bytes(value) > carrying_.largest_kept &&
           value->type().bytes().bounds().max <= largest_spill;
  }

  /// What several operands share is counted for each of them, which errs towards carrying.
  void find_costs() {
    constexpr double reluctance = 1000;
    for (const Node* node : graph_.nodes()) {
      const Member* member = region_.find(node);
      if (!member || !member->cut) continue;
      Facts& facts = facts_.at(node);
      const double bytes = sizes_.bytes(node->result());
      const double carrying = facts.is_sink                    ? cycles_to_keep(bytes) / 2
                              : would_spill(node->result())    ? cycles_to_spill(bytes)
                              : bytes > carrying_.largest_kept ? reluctance * cycles_to_keep(bytes)
                                                               : cycles_to_keep(bytes);
      const bool is_repeated = facts.is_computed_anyway && !is_free(node->op());
      double computing = is_repeated ? sizes_(unfused_cycles(*node)) : 0;
      for (size_t i = 0; i < node->operands().size(); ++i)
        if (region_.streams(*node, i)) computing += facts_of(node->operand(i)).cycles;
      facts.is_carried =
          !facts.is_remade && (carrying < computing || (is_repeated && !carrying_.may_recompute));
      facts.cycles = facts.is_carried ? carrying : computing;
    }
  }

  /// A tensor that is carried to this sweep becomes a sink of an earlier one.
  void gather(int number) {
    Sweep& sweep = sweeps_.all[number];
    std::unordered_set<const Node*> wanted;
    for (const Node* node : graph_.nodes() | std::views::reverse) {
      Facts& facts = facts_.at(node);
      if (facts.is_sink && facts.sweep == number)
        sweep.sinks.push_back(node);
      else if (!wanted.contains(node))
        continue;
      sweeps_.had_a_choice |= facts.sweep < number;
      if (facts.sweep < number && facts.is_carried) {
        if (!std::exchange(facts.is_sink, true))
          (would_spill(node->result()) ? sweeps_.spilled : sweeps_.kept).insert(node->result());
        continue;
      }
      sweep.nodes.push_back(node);
      sweep.computes.insert(node);
      for (size_t i = 0; i < node->operands().size(); ++i)
        if (region_.streams(*node, i)) wanted.insert(node->operand(i)->producer());
    }
    std::ranges::reverse(sweep.nodes);
    std::ranges::reverse(sweep.sinks);
  }

  const Graph& graph_;
  const Region& region_;
  const LargestSizes& sizes_;
  const Carrying& carrying_;
  Sweeps& sweeps_;
  std::unordered_map<const Node*, Facts> facts_;  // under null, of the inputs
  int after_effects_ = 0, after_sizes_ = 0, last_ = 0;
};

}  // namespace

Sweeps::Sweeps(const Graph& graph, const Region& region, const LargestSizes& sizes,
               const Carrying& carrying) {
  Planner(graph, region, sizes, carrying, *this).run();
}

bool Sweeps::is_made_in_passing(const Value* value) const {
  return value->producer() && is_free(value->producer()->op()) && !kept.contains(value);
}

double cycles_to_keep(double bytes) { return bytes * cycles_per_missed_byte(bytes); }

double cycles_to_spill(double bytes) {
  // An IO worker hides some of it, but only where a core is free.
  constexpr double share = (1 + unhidden_share) / 2;
  return bytes * (cycles_per_stored_byte + cycles_per_loaded_byte) * share;
}

}  // namespace kiln::slicing
