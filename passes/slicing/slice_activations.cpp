// A greedy search. Each round takes the largest tensors at the peak, follows a cut of each of their axes
// through the graph, and makes loops of the region that is estimated to do best. Where the peak lies within a
// loop, as when one item of a batch is still too large, the search goes on in its body.

#include "kiln/passes/slicing/slice_activations.h"

#include <algorithm>
#include <cmath>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/slices/independence.h"
#include "kiln/passes/slicing/candidates.h"
#include "kiln/passes/slicing/loops.h"
#include "kiln/passes/slicing/spell_out_rows.h"
#include "kiln/passes/slicing/whole_calls.h"
#include "kiln/support/default_size.h"

namespace kiln {
namespace slicing {
namespace {

constexpr int most_rounds = 256;

/// For speed alone, the estimate must promise this share of the region's time.
constexpr double least_gain = 0.04;

/// A loop's body may take at least this share of what is live around it.
constexpr double least_share_inside = 0.5;

/// Under a ceiling, whatever grows with a symbol that has no bound must be sliced.
constexpr double beyond_any_ceiling = 1 << 30;

class Slicer {
 public:
  Slicer(const Module& module, const Slicing& slicing, Savings& savings)
      : slicing_(slicing), savings_(savings), names_(module, slicing.merges_buffers) {}

  bool run(Graph& entry) {
    rounds_ = 0;
    free_ = input_symbols(entry);
    const LargestSizes sizes({}, slicing_.ceiling ? beyond_any_ceiling : default_symbol_value);
    if (!slicing_.ceiling) return slice(entry, sizes, INFINITY);
    const auto ceiling = static_cast<double>(*slicing_.ceiling);
    const bool has_parts = split_calls(entry, sizes.with_symbols_of(entry), ceiling);
    return slice(entry, sizes, ceiling) || has_parts;
  }

 private:
  bool split_calls(Graph& entry, const LargestSizes& sizes, double ceiling) {
    if (std::ranges::none_of(entry.nodes(), [](const Node* node) { return is_control_flow(node->op()); }))
      return false;
    const Survey survey(entry, sizes);
    const auto dimension = survey.peak > ceiling ? independent_dimension(entry) : std::nullopt;
    if (!dimension) return false;
    const int64_t positions = positions_within(entry, *dimension, sizes, ceiling);
    std::optional<Graph> parts = in_parts_of_calls(entry, *dimension, positions, names_.next_loop());
    if (!parts) return false;
    const Value* largest = survey.largest.empty() ? entry.outputs()[0] : survey.largest[0].value;
    savings_.push_back(
        saving_of_loop(positions, *dimension, largest, *entry.nodes().front(), *entry.nodes().back(), sizes));
    entry = std::move(*parts);
    return true;
  }

  bool slice(Graph& graph, const LargestSizes& outer, double ceiling) {
    bool changed = false;
    while (rounds_++ < most_rounds && run_round(graph, outer.with_symbols_of(graph), ceiling)) changed = true;
    return changed;
  }

  bool run_round(Graph& graph, const LargestSizes& sizes, double ceiling) {
    const Survey survey(graph, sizes);
    if (!survey.node || (slicing_.ceiling && survey.peak <= ceiling)) return false;
    // Beside what stays outside, ever smaller slices would save little and cost much.
    const double outside = survey.peak - survey.inner_bytes;
    const double room_inside = std::max(ceiling - outside, least_share_inside * outside);
    if (survey.inner_bytes > room_inside || !slicing_.ceiling)
      if (slice_bodies(graph, *survey.node, sizes, room_inside)) return true;

    std::optional<Candidate> best;
    find_better(survey, slicing_, ceiling, best);
    const auto is_in_the_way = [&](const Node& norm) {
      return spans_positions(norm, sizes) && sizes.bytes(norm.result()) > least_relief * ceiling;
    };
    Graph spelled_out;
    std::optional<Survey> other;
    if (std::ranges::any_of(graph.nodes(), [&](const Node* node) { return is_in_the_way(*node); })) {
      spell_out_rows(spelled_out = clone(graph), is_in_the_way);
      find_better(other.emplace(spelled_out, sizes), slicing_, ceiling, best);
    }
    if (!best || !pays(best->estimate, survey.peak, ceiling)) return false;
    savings_ = joined(std::move(savings_), best->savings());
    // Slices within these would not shrink with the dimension that lets a trip grow.
    const Shape steps = best->steps(best->estimate.peak <= ceiling ? free_ : Shape{});
    graph = with_loops(best->survey->graph, *best->region, *best->sweeps, steps, names_);
    return true;
  }

  bool slice_bodies(Graph& graph, Node& node, const LargestSizes& sizes, double ceiling) {
    const size_t earlier = savings_.size();
    std::vector<Body> bodies = bodies_of(node.op());
    for (Body& body : bodies)
      if (Graph copy = clone(*body); slice(copy, sizes, ceiling))
        body = std::make_shared<Graph>(std::move(copy));
    if (savings_.size() == earlier) return false;
    if (const auto* repeat = node.as<Repeat>())
      for (size_t i = earlier; i < savings_.size(); ++i) savings_[i].cycles *= sizes(repeat->count);
    graph.replace(&node, with_bodies(node.op(), bodies), node.operands());
    return true;
  }

  bool pays(const Estimate& estimate, double peak, double ceiling) const {
    if (!slicing_.ceiling) return estimate.cycles < -least_gain * estimate.unsliced_cycles;
    return estimate.peak <= std::max(ceiling, std::min((1 - least_relief) * peak, peak - ceiling / 2));
  }

  const Slicing& slicing_;
  Savings& savings_;
  Names names_;
  Shape free_;
  int rounds_ = 0;
};

}  // namespace
}  // namespace slicing

bool slice_activations(Module& module, const Slicing& slicing, Savings& savings) {
  slicing::Slicer slicer(module, slicing, savings);
  bool changed = false;
  for (Entry& entry : module.entries) changed |= slicer.run(entry.graph);
  return changed;
}

}  // namespace kiln
