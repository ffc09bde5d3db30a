#include "kiln/capture/onnx/control/cases.h"

#include <algorithm>

#include "kiln/capture/capture.h"
#include "kiln/capture/onnx/control/branches.h"
#include "kiln/capture/onnx/file/node_order.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/onnx/unknown_value.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using Nodes = std::vector<const NodeProto*>;
using NameSet = std::set<std::string_view>;

/// Questions within questions multiply the work.
constexpr int64_t most_nodes_in_cases = 200'000;

/// What must be defined once some nodes have been converted.
struct Goal {
  NameSet names;
  /// If the nodes end a graph. Otherwise they are the sides of an outer question, which can take in more.
  const std::vector<ValueInfoProto>* outputs = nullptr;
};

/// Tells an outer question that its sides must take in the users of these values.
struct RanksStillDiffer {
  NameSet names;
};

void convert_nodes(Scope& scope, Nodes nodes, const Goal& goal);

bool uses_any(const NodeProto& node, const NameSet& names) {
  return std::ranges::any_of(node.needs, [&](std::string_view name) { return names.contains(name); });
}

class Cases {
 public:
  /// The first of `nodes` has asked. Those of the others that do not wait for it are converted at once.
  Cases(Scope& scope, const Nodes& nodes, Question question, const Goal& goal)
      : scope_(scope), asker_(*nodes.front()), question_(std::move(question)), goal_(goal), inside_{&asker_} {
    NameSet missing;
    for (const NodeProto* node : nodes) {
      if (node != &asker_ && !uses_any(*node, missing) && converts_at_once(*node)) continue;
      waiting_.push_back(node);
      missing.insert(node->outputs.begin(), node->outputs.end());
    }
  }

  /// Gives the nodes that are still to be converted.
  Nodes convert() {
    const SourceScope named(name_of(asker_));
    // The first attempts find the earliest place to join. Later ones stride, to keep their number small.
    constexpr int careful_attempts = 8;
    for (int attempt = 0, stride = 1;; stride *= ++attempt > careful_attempts ? 2 : 1) {
      const Names results = leaving_values();
      NameSet open;
      try {
        const Branches branches(question_.condition,
                                [&](bool answer) { return convert_side(answer, results); });
        if (const auto side = branches.only_side()) {
          branches.require_only_side();
          return settled(*side);
        }
        for (size_t i = 0; i < results.size(); ++i)
          if (branches.differ_in_rank(i) || branches.differ_in_value(i)) open.insert(results[i]);
        if (!take_in_users(open, stride)) return finish(branches, results);
      } catch (const RanksStillDiffer& inner) {
        if (take_in_users(inner.names, stride)) continue;
        if (!goal_.outputs) throw;
        // Only the graph's outputs are left, whose declared ranks settle the inner question.
        ends_graph_ = true;
      }
    }
  }

 private:
  bool converts_at_once(const NodeProto& node) {
    try {
      scope_.convert(node);
      return true;
    } catch (const Question&) {
      return false;
    }
  }

  Nodes those(bool inside) const {
    Nodes nodes;
    std::ranges::copy_if(waiting_, std::back_inserter(nodes),
                         [&](const NodeProto* node) { return inside_.contains(node) == inside; });
    return nodes;
  }

  Names leaving_values() const {
    NameSet needed = goal_.names;
    for (const NodeProto* node : those(false)) needed.insert(node->needs.begin(), node->needs.end());
    Names leaving;
    for (const NodeProto* node : those(true))
      std::ranges::copy_if(node->outputs, std::back_inserter(leaving),
                           [&](std::string_view name) { return needed.contains(name); });
    return leaving;
  }

  Data convert_side(bool answer, const Names& results) const {
    scope_.importing().nodes_in_cases += std::ssize(inside_);
    if (scope_.importing().nodes_in_cases > most_nodes_in_cases)
      fail("{}: too many ranks depend on the run; fix the free dimensions with --dim", name_of(asker_));
    Scope side = scope_.nested();
    side.add_decision(asker_, answer);
    convert_nodes(side, those(true),
                  {{results.begin(), results.end()}, ends_graph_ ? goal_.outputs : nullptr});
    Data data;
    for (const std::string_view name : results) data.push_back(side.datum(name));
    return data;
  }

  /// Takes in the users of these values, theirs in turn for so many generations, and all that they wait for.
  bool take_in_users(NameSet names, int generations) {
    const size_t before = inside_.size();
    for (; generations > 0 && !names.empty(); --generations) {
      NameSet next;
      for (const NodeProto* node : waiting_)
        if (uses_any(*node, names) && inside_.insert(node).second)
          next.insert(node->outputs.begin(), node->outputs.end());
      names = std::move(next);
    }
    NameSet needed;
    for (size_t i = waiting_.size(); i-- > 0;) {
      const NodeProto* node = waiting_[i];
      if (std::ranges::any_of(node->outputs, [&](std::string_view name) { return needed.contains(name); }))
        inside_.insert(node);
      if (inside_.contains(node)) needed.insert(node->needs.begin(), node->needs.end());
    }
    if (inside_.size() == before) return false;
    ends_graph_ = false;
    return true;
  }

  Nodes finish(const Branches& branches, const Names& results) {
    NameSet differing;
    for (size_t i = 0; i < results.size(); ++i)
      if (branches.rank(true, i) != branches.rank(false, i) || (!goal_.outputs && branches.differ_in_rank(i)))
        differing.insert(results[i]);
    if (differing.empty()) {
      const Data data = branches.join();
      for (size_t i = 0; i < results.size(); ++i) scope_.define(results[i], data[i]);
      return those(false);
    }
    if (!goal_.outputs) throw RanksStillDiffer{differing};
    const bool answer = answer_for_outputs(branches, results);
    ops::require_true(answer ? question_.condition : ops::logical_not(question_.condition),
                      fmt::format("the rank of '{}' is fixed, but in the model it depends on whether {}",
                                  *differing.begin(), question_.subject));
    return settled(answer);
  }

  bool answer_for_outputs(const Branches& branches, const Names& results) const {
    const UnknownValue unknown(question_.condition);
    const bool follows_from_sizes = !unknown.arises_in_run && unknown.inputs.empty();
    if (follows_from_sizes && scope_.importing().options.shape_on_demand)
      throw UnknownValue(question_.condition);
    const auto is_as_declared = [&](bool side) {
      return std::ranges::all_of(*goal_.outputs, [&](const ValueInfoProto& output) {
        const size_t i = std::ranges::find(results, output.name) - results.begin();
        return i == results.size() || !output.shape || branches.rank(side, i) == std::ssize(*output.shape);
      });
    };
    if (is_as_declared(true) != is_as_declared(false)) return is_as_declared(true);
    if (!question_.usual) throw UnknownValue(question_.condition);
    return *question_.usual;
  }

  Nodes settled(bool answer) {
    scope_.add_decision(asker_, answer);
    return waiting_;
  }

  Scope& scope_;
  const NodeProto& asker_;
  Question question_;
  const Goal& goal_;
  Nodes waiting_;
  std::set<const NodeProto*> inside_;
  bool ends_graph_ = false;
};

void convert_nodes(Scope& scope, Nodes nodes, const Goal& goal) {
  for (size_t next = 0; next < nodes.size();) {
    std::optional<Question> question;
    try {
      scope.convert(*nodes[next]);
      ++next;
      continue;
    } catch (const Question& asked) {
      question = asked;
    }
    nodes = Cases(scope, part(nodes, std::exchange(next, 0)), *question, goal).convert();
  }
}

}  // namespace

void convert_nodes(Scope& scope, const std::vector<NodeProto>& nodes,
                   const std::vector<ValueInfoProto>& outputs) {
  Nodes all;
  for (const NodeProto& node : nodes) all.push_back(&node);
  Goal goal{.outputs = &outputs};
  for (const ValueInfoProto& output : outputs) goal.names.insert(output.name);
  convert_nodes(scope, std::move(all), goal);
}

}  // namespace kiln::onnx
