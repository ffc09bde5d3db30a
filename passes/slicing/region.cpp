#include "kiln/passes/slicing/region.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <ranges>
#include <unordered_set>

#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/passes/rewrite.h"

namespace kiln::slicing {
namespace {

/// Rates beyond this would make a single step too large to be of use.
constexpr int64_t highest_rate = 1 << 20;

/// Whether a slice of the operand lies at a distance from the result's that is about the same at any size.
bool keeps_pace(const Need& need) {
  constexpr int64_t most_drift = 64, farthest = 1 << 30;
  const auto [least, most] = need.offset.bounds();
  return -farthest < least && most < farthest && most - least <= most_drift;
}

/// Whether any rows can be had for nothing, from tensors that are there before any loop.
bool is_at_hand(const Value* value, const Cut& cut) {
  const Node* node = value->producer();
  if (!node || !is_free(node->op())) return !node;
  const auto rule = rule_for_result(*node, cut);
  for (size_t i = 0; rule && i < node->operands().size(); ++i)
    if (rule->needs[i] && !is_at_hand(node->operand(i), rule->needs[i]->cut)) return false;
  return rule || std::ranges::all_of(node->operands(), [](const Value* operand) {
           return !operand->producer() || is_free(operand->producer()->op());
         });
}

/// Constant weights are packed once, and whole. So are any that a kernel decodes.
bool keeps_weights_whole(const Node& node, const SliceRule& rule) {
  if (node.op().kind() != OpKind::strided_anchor || node.operands().size() < 2) return true;
  const Value* weights = node.operand(1);
  if (unpacked_leaf(weights)) return weights->made_by<Unpack>() && !rule.needs[1];
  const Node* maker = weights->producer();
  return !rule.needs[1] || !(weights->made_by<Constant>() ||
                             (maker && (unpacks(maker->op()) || maker->op().kind() == OpKind::table)));
}

/// A breadth-first search. Where two ways to a node disagree on its cut, the first wins.
class Flood {
 public:
  explicit Flood(std::unordered_map<const Node*, Member>& members) : members_(members) {}

  void run(const Value* seed, const Cut& cut) {
    add_producer(seed, cut, 1, 1);
    for (; !pending_.empty(); pending_.pop_front()) {
      const Node& node = *pending_.front();
      const Member& member = members_.at(&node);
      for (size_t i = 0; i < node.operands().size(); ++i)
        if (const auto& need = member.rule.needs[i]; need && keeps_pace(*need))
          add_producer(node.operand(i), need->cut, member.rate * need->stride, need->divisor);
      if (!member.cut) continue;
      for (const Node* user : node.result()->users())
        for (size_t i = 0; i < user->operands().size(); ++i)
          if (user->operand(i) == node.result() && !members_.contains(user)) add_user(*user, i, member);
    }
  }

 private:
  void add_producer(const Value* value, const Cut& cut, int64_t rate, int64_t divisor) {
    const Node* node = value->producer();
    if (!node || members_.contains(node) || is_at_hand(value, cut)) return;
    if (auto rule = rule_for_result(*node, cut))
      add(*node, {cut, std::move(*rule), cut.rows_in(value->shape()), rate}, divisor);
  }

  void add_user(const Node& user, size_t operand, const Member& producer) {
    if (const auto cut = cut_of_result(user, operand, *producer.cut)) {
      // It would copy all of a destination that it otherwise changes in place.
      if (user.op().kind() == OpKind::store && operand > 0) return;
      SliceRule rule = *rule_for_result(user, *cut);
      const Need need = *rule.needs[operand];
      if (keeps_pace(need))
        add(user, {cut, std::move(rule), cut->rows_in(user.result()->shape()), producer.rate * need.divisor},
            need.stride);
    } else if (auto rule = rule_for_total(user, operand, *producer.cut)) {
      add(user, {std::nullopt, std::move(*rule), producer.rows, producer.rate}, 1);
    }
  }

  /// Its rate is still to be divided. If that would leave a fraction, the steps of all get longer.
  void add(const Node& node, Member member, int64_t divisor) {
    const int64_t common = std::gcd(member.rate, divisor), factor = divisor / common;
    member.rate /= common;
    if (provably_at_most(member.rows, 1) || member.rate > highest_rate || factor > highest_rate / highest_ ||
        !keeps_weights_whole(node, member.rule))
      return;
    if (factor > 1)
      for (auto& [other, known] : members_) known.rate *= factor;
    highest_ = std::max(highest_ * factor, member.rate);
    members_.emplace(&node, std::move(member));
    pending_.push_back(&node);
  }

  std::unordered_map<const Node*, Member>& members_;
  std::deque<const Node*> pending_;
  int64_t highest_ = 1;
};

}  // namespace

Region::Region(const Value* seed, const Cut& cut) {
  Flood(members_).run(seed, cut);
  reduce_rates();
}

const Member* Region::find(const Node* node) const {
  const auto found = members_.find(node);
  return found == members_.end() ? nullptr : &found->second;
}

bool Region::streams(const Node& node, size_t operand) const {
  const Member *user = find(&node), *producer = find(node.operand(operand)->producer());
  if (!user || !producer) return false;
  const std::optional<Need>& need = user->rule.needs[operand];
  return need && producer->cut == need->cut && keeps_pace(*need) &&
         producer->rate * need->divisor == user->rate * need->stride;
}

Region Region::trimmed(const Graph& graph, const std::function<bool(const Value*)>& is_large) const {
  std::unordered_set<const Node*> after_large, before_large;
  const auto makes_large = [&](const Node* node) { return find(node) && is_large(node->result()); };
  for (const Node* node : graph.nodes())
    if (find(node) && (makes_large(node) || std::ranges::any_of(node->operands(), [&](const Value* operand) {
                         return after_large.contains(operand->producer());
                       })))
      after_large.insert(node);

  for (const Node* node : graph.nodes() | std::views::reverse) {
    if (!find(node)) continue;
    const std::vector<Node*>& users = node->result()->users();
    if (makes_large(node) ||
        std::ranges::any_of(users, [&](const Node* user) { return before_large.contains(user); }))
      before_large.insert(node);
  }

  // A kernel is not cut in two: its epilogue goes with it, and so does what it reads in passing.
  std::unordered_set<const Node*> inside;
  for (const Node* node : graph.nodes()) {
    if (!find(node)) continue;
    const auto takes_along = [&](const Value* operand) {
      const Node* producer = operand->producer();
      return inside.contains(producer) && find(producer)->cut &&
             (!is_anchor(node->op()) || is_large(operand));
    };
    const auto comes_later = [&](const Value* operand) {
      return after_large.contains(operand->producer()) && !inside.contains(operand->producer());
    };
    if ((after_large.contains(node) && before_large.contains(node)) ||
        (std::ranges::any_of(node->operands(), takes_along) &&
         std::ranges::none_of(node->operands(), comes_later)))
      inside.insert(node);
  }
  for (const Node* node : graph.nodes() | std::views::reverse)
    if (find(node) && is_free(node->op()) &&
        std::ranges::any_of(node->result()->users(), [&](const Node* user) { return inside.contains(user); }))
      inside.insert(node);

  Region kept = *this;
  std::erase_if(kept.members_, [&](const auto& member) { return !inside.contains(member.first); });
  kept.reduce_rates();
  return kept;
}

void Region::reduce_rates() {
  int64_t common = 0;
  for (const auto& [node, member] : members_) common = std::gcd(common, member.rate);
  for (auto& [node, member] : members_) member.rate /= common;
}

}  // namespace kiln::slicing
