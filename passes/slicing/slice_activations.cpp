// A greedy search. Each round takes the largest tensors at the peak, follows a cut of each of their axes
// through the graph, and makes loops of the region that is estimated to do best. Where the peak lies within a
// loop, as when one item of a batch is still too large, the search goes on in its body.

#include "kiln/passes/slicing/slice_activations.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kiln/ir/primitives/control.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/slicing/estimate.h"
#include "kiln/passes/slicing/loops.h"
#include "kiln/passes/slicing/spell_out_rows.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace slicing {
namespace {

constexpr double mib = 1 << 20;

constexpr int most_rounds = 256;
constexpr size_t most_seeds = 3;
/// A round must lower its part of the peak by this share.
constexpr double least_relief = 0.1;

/// For speed alone, no smaller tensor is sliced, and the estimate must promise this share of the region's
/// time.
constexpr double smallest_for_speed = 4 * mib, least_gain = 0.04;
/// Regions are also tried without their first and last tensors, up to each of these sizes.
constexpr std::array trimmings{0.0, 1 * mib, 4 * mib, 16 * mib};

/// In smaller calls, a trip takes up to this many times as many rows.
constexpr int64_t most_growth = 16;

/// Under a ceiling, whatever grows with a symbol that has no bound must be sliced.
constexpr double beyond_any_ceiling = 1 << 30;

struct Candidate {
  const Graph* graph;
  const Storage* storage;
  std::shared_ptr<const Region> region;
  std::shared_ptr<const Sweeps> sweeps;
  Estimate estimate;
};

std::string rows_text(int64_t in_a_slice, double in_all) {
  if (in_all >= beyond_any_ceiling / 2) return fmt::format("{} at a time", in_a_slice);
  return fmt::format("{} of {} at a time", std::min(static_cast<double>(in_a_slice), in_all), in_all);
}

class Slicer {
 public:
  Slicer(const Module& module, const Slicing& slicing, Savings& savings)
      : slicing_(slicing), savings_(savings), names_{SpillBuffers(module, slicing.merges_buffers)} {
    // A graph that has been sliced before has taken some names.
    for (const Entry& entry : module.entries) names_.loops += static_cast<int>(count_loops(entry.graph));
  }

  bool run(Graph& entry) {
    rounds_ = 0;
    free_ = input_symbols(entry);
    const LargestSizes sizes({}, slicing_.ceiling ? beyond_any_ceiling : default_symbol_value);
    return slice(entry, sizes, slicing_.ceiling ? static_cast<double>(*slicing_.ceiling) : INFINITY);
  }

 private:
  static size_t count_loops(const Graph& graph) {
    size_t count = 0;
    for (const Dim symbol : all_symbols(graph))
      if (size_t number = 0; std::sscanf(symbol.symbol_name()->c_str(), "slice#%zu", &number) == 1)
        count = std::max(count, number + 1);
    return count;
  }

  bool slice(Graph& graph, const LargestSizes& outer, double ceiling) {
    bool changed = false;
    while (rounds_++ < most_rounds && run_round(graph, outer.with_symbols_of(graph), ceiling)) changed = true;
    return changed;
  }

  bool run_round(Graph& graph, const LargestSizes& sizes, double ceiling) {
    const Pressure pressure = pressure_of(graph, sizes);
    const std::vector<double> live = pressure.live_bytes();
    if (live.empty()) return false;
    const size_t at = std::ranges::max_element(live) - live.begin();
    if (live[at] <= (slicing_.ceiling ? ceiling : smallest_for_speed)) return false;
    Node& node = **std::next(graph.nodes().begin(), static_cast<int64_t>(at));
    const double inner = pressure.steps()[at].inner_bytes;
    if (is_control_flow(node.op()) && inner > least_relief * live[at] &&
        slice_bodies(graph, node, sizes, std::max(ceiling - (live[at] - inner), least_relief * ceiling)))
      return true;

    Graph spelled_out;
    std::optional<Candidate> best;
    const Storage storage(graph);
    search(graph, pressure, storage, sizes, ceiling, best);
    const auto is_wide = [&](const Node& norm) {
      return spans_positions(norm, sizes) && sizes.bytes(norm.result()) > least_relief * ceiling;
    };
    const bool has_wide_rows =
        std::ranges::any_of(graph.nodes(), [&](const Node* each) { return is_wide(*each); });
    if (has_wide_rows) spelled_out = clone(graph);
    const bool is_spelled_out = has_wide_rows && spell_out_rows(spelled_out, is_wide);
    const Storage its_storage(spelled_out);
    if (is_spelled_out)
      search(spelled_out, pressure_of(spelled_out, sizes), its_storage, sizes, ceiling, best);

    if (!best || !pays(best->estimate, live[at], ceiling)) return false;
    note_savings(*best, sizes);
    graph = with_loops(*best->graph, *best->region, *best->sweeps, steps_of(*best, sizes), names_);
    return true;
  }

  bool slice_bodies(Graph& graph, Node& node, const LargestSizes& sizes, double ceiling) {
    bool changed = false;
    std::vector<Body> bodies = bodies_of(node.op());
    for (Body& body : bodies) {
      Graph copy = clone(*body);
      if (!slice(copy, sizes, ceiling)) continue;
      body = std::make_shared<Graph>(std::move(copy));
      changed = true;
    }
    if (changed) graph.replace(&node, with_bodies(node.op(), bodies), node.operands());
    return changed;
  }

  bool pays(const Estimate& estimate, double peak, double ceiling) const {
    if (!slicing_.ceiling) return estimate.cycles < -least_gain * estimate.unsliced_cycles;
    return estimate.peak <= std::max(ceiling, (1 - least_relief) * peak);
  }

  static bool is_better(const Estimate& a, const Estimate& b, double ceiling) {
    const double first = std::max(a.peak, ceiling), second = std::max(b.peak, ceiling);
    const bool is_as_lean = first == second || (std::min(first, second) > ceiling &&
                                                std::abs(first - second) < least_relief * second);
    return is_as_lean ? a.cycles < b.cycles : first < second;
  }

  /// The largest tensors at the peak. A product's rows may be a batch of sequences, which a reshape shows.
  static std::vector<const Value*> seeds_in(const Graph& graph, const Pressure& pressure) {
    const std::vector<double> live = pressure.live_bytes();
    const size_t at = std::ranges::max_element(live) - live.begin();
    std::vector<const Value*> seeds;
    for (const auto& [value, bytes] : part(pressure.live_at(at), 0, most_seeds)) {
      seeds.push_back(value);
      if (const Node* user = value->only_user(); user && user->as<Reshape>()) seeds.push_back(user->result());
    }
    if (const Node* node = *std::next(graph.nodes().begin(), static_cast<int64_t>(at)); has_patches(*node))
      seeds.push_back(node->result());
    return seeds;
  }

  void search(const Graph& graph, const Pressure& pressure, const Storage& storage, const LargestSizes& sizes,
              double ceiling, std::optional<Candidate>& best) const {
    std::vector<Region> tried;
    for (const Value* seed : seeds_in(graph, pressure))
      for (int64_t axis = 0; axis < seed->rank(); ++axis) {
        const auto has_it = [&](const Region& region) {
          const Member* member = region.find(seed->producer());
          return member && member->cut == Cut{axis};
        };
        if (sizes(seed->shape()[axis]) < 2 || std::ranges::any_of(tried, has_it)) continue;
        const Region& region = tried.emplace_back(seed, Cut{axis});
        size_t last_size = 0;
        for (const double size : trimmings) {
          if (size >= sizes.bytes(seed) || size > ceiling / 2) break;
          const auto is_large = [&](const Value* value) {
            return !is_free(value->producer()->op()) && sizes.bytes(value) > size;
          };
          auto trimmed = std::make_shared<const Region>(size == 0 ? region : region.trimmed(graph, is_large));
          if (std::exchange(last_size, trimmed->size()) != trimmed->size())
            weigh({&graph, &storage, std::move(trimmed)}, sizes, ceiling, best);
        }
      }
  }

  /// Tries carrying less and less from sweep to sweep in memory.
  void weigh(Candidate candidate, const LargestSizes& sizes, double ceiling,
             std::optional<Candidate>& best) const {
    for (const double share : {1.0, 1.0 / 4, 1.0 / 16, 1.0 / 256}) {
      const Carrying carrying{std::max(share * ceiling, static_cast<double>(slicing_.smallest_spill)),
                              slicing_.may_spill, slicing_.may_recompute};
      auto sweeps = std::make_shared<const Sweeps>(*candidate.graph, *candidate.region, sizes, carrying);
      if (candidate.sweeps && sweeps->kept == candidate.sweeps->kept &&
          sweeps->spilled == candidate.sweeps->spilled)
        continue;
      candidate.sweeps = std::move(sweeps);
      candidate.estimate = estimator_of(candidate).fastest(sizes, ceiling);
      if (candidate.estimate.has_several_trips &&
          (!best || is_better(candidate.estimate, best->estimate, ceiling)))
        best = candidate;
      if (!candidate.sweeps->had_a_choice || !slicing_.ceiling) break;
    }
  }

  Estimator estimator_of(const Candidate& candidate) const {
    return {*candidate.graph, *candidate.storage, *candidate.region, *candidate.sweeps,
            slicing_.streams_weights};
  }

  /// Where a row's size follows a free dimension, a trip takes more rows in the calls that have shorter ones.
  Shape steps_of(const Candidate& candidate, const LargestSizes& sizes) const {
    const Estimator estimator = estimator_of(candidate);
    Shape steps = to_shape(candidate.estimate.steps);
    for (const Dim symbol : free_) {
      const auto [least, most] = symbol.bounds();
      const int64_t growth = std::min(most / std::max<int64_t>(least, 1), most_growth);
      if (most >= beyond_any_ceiling || growth < 2) continue;
      const LargestSizes smaller =
          sizes.with(symbol, static_cast<double>(most) / static_cast<double>(growth));
      for (size_t i = 0; i < steps.size(); ++i) {
        const std::vector<const Node*>& nodes = candidate.sweeps->all[i].nodes;
        const auto has_fewer_rows = [&](const Node* node) {
          return smaller(candidate.region->find(node)->rows) < sizes(candidate.region->find(node)->rows);
        };
        const int64_t step = candidate.estimate.steps[i];
        if (!nodes.empty() && steps[i].is_constant() && std::ranges::none_of(nodes, has_fewer_rows) &&
            estimator.bytes_in_loop(smaller, i, step * growth) <=
                (1 + least_relief) * estimator.bytes_in_loop(sizes, i, step))
          steps[i] *= min(floor_div(most, max(symbol, 1)), growth);
      }
    }
    return steps;
  }

  void note_savings(const Candidate& candidate, const LargestSizes& sizes) {
    const auto bytes_of = [](const Node* node) { return planned_value(node->result()->type().bytes()); };
    double cycles = candidate.estimate.cycles;
    std::unordered_set<const Node*> computed;
    for (size_t i = 0; i < candidate.sweeps->all.size(); ++i) {
      const Sweep& sweep = candidate.sweeps->all[i];
      if (sweep.nodes.empty()) continue;
      const Node* largest = std::ranges::max(sweep.nodes, {}, [&](const Node* node) {
        return candidate.region->find(node)->cut && candidate.storage->is_stored(node->result())
                   ? sizes.bytes(node->result())
                   : 0;
      });
      const Member& member = *candidate.region->find(largest);
      const std::string source = fmt::format(
          "{}, from {} to {}", rows_text(member.rate * candidate.estimate.steps[i], sizes(member.rows)),
          sweep.nodes.front()->source(), sweep.nodes.back()->source());
      savings_.push_back({Saving::Kind::sliced, source, bytes_of(largest), std::exchange(cycles, 0)});
      for (const Node* node : sweep.nodes)
        if (!computed.insert(node).second && is_anchor(node->op()))
          savings_.push_back({Saving::Kind::recomputed, node->source(), bytes_of(node), 0});
      for (const Node* sink : sweep.sinks)
        if (candidate.sweeps->spilled.contains(sink->result()))
          savings_.push_back({Saving::Kind::spilled_in_slices, sink->source(), bytes_of(sink), 0});
    }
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
