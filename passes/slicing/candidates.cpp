#include "kiln/passes/slicing/candidates.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kiln/passes/rewrite.h"
#include "kiln/target/cost_model.h"

namespace kiln::slicing {
namespace {

constexpr double mib = 1 << 20;

constexpr int64_t most_seeds = 3;
/// A region is also tried without its first and last tensors, up to each of these sizes.
constexpr std::array trimmings{0.0, 1 * mib, 4 * mib, 16 * mib};
/// Of the ceiling: the largest tensor that stays in memory from one sweep to another.
constexpr std::array kept_shares{1.0, 1.0 / 4, 1.0 / 16, 1.0 / 256};

/// A smaller tensor stays in the shared cache anyway, and slicing it gains no time.
constexpr double smallest_for_speed = 12 * mib;

/// In smaller calls, a trip takes up to this many times as many rows.
constexpr int64_t most_growth = 16;

class Search {
 public:
  Search(const Survey& survey, const Slicing& slicing, double ceiling, std::optional<Candidate>& best)
      : survey_(survey), sizes_(survey.sizes), slicing_(slicing), ceiling_(ceiling), best_(best) {}

  /// Rows that have no bound themselves are of use only if they can be sliced in their turn.
  void run() {
    try_seeds(/*needs_bounded_rows=*/true);
    if (slicing_.ceiling && !best_) try_seeds(/*needs_bounded_rows=*/false);
  }

 private:
  void try_seeds(bool needs_bounded_rows) {
    for (const auto& [value, bytes] : survey_.largest) {
      if (!slicing_.ceiling && bytes < smallest_for_speed) continue;
      try_axes_of(value, needs_bounded_rows);
      // A product's rows may be a batch of sequences, which a reshape shows.
      if (const Node* user = value->only_user(); user && user->as<Reshape>())
        try_axes_of(user->result(), needs_bounded_rows);
    }
  }

  void try_axes_of(const Value* seed, bool needs_bounded_rows) {
    for (int64_t axis = 0; axis < seed->rank(); ++axis) {
      const Cut cut{axis};
      const auto has_it = [&](const Region& region) {
        const Member* member = region.find(seed->producer());
        return member && member->cut == cut;
      };
      if (sizes_(seed->shape()[axis]) < 2 ||
          (needs_bounded_rows && !sizes_.is_bounded(product(cut.with_rows(seed->shape(), 1)))) ||
          std::ranges::any_of(tried_, has_it))
        continue;
      Region region(seed, cut);
      if (region.size() > 1 || has_patches(*seed->producer()))
        try_trimmings(tried_.emplace_back(std::move(region)), sizes_.bytes(seed));
    }
  }

  void try_trimmings(const Region& region, double seed_bytes) {
    size_t last_size = 0;
    for (const double size : trimmings) {
      if (size >= seed_bytes || size > ceiling_ / 2) break;
      const auto is_large = [&](const Value* value) {
        return !is_free(value->producer()->op()) && sizes_.bytes(value) > size;
      };
      auto trimmed =
          std::make_shared<const Region>(size == 0 ? region : region.trimmed(survey_.graph, is_large));
      if (std::exchange(last_size, trimmed->size()) != trimmed->size())
        try_carrying({&survey_, std::move(trimmed)});
    }
  }

  void try_carrying(Candidate candidate) {
    for (const double share : kept_shares) {
      const Carrying carrying{std::max(share * ceiling_, static_cast<double>(slicing_.smallest_spill)),
                              slicing_.may_spill, slicing_.may_recompute};
      auto sweeps = std::make_shared<const Sweeps>(survey_.graph, *candidate.region, sizes_, carrying);
      if (candidate.sweeps && sweeps->kept == candidate.sweeps->kept &&
          sweeps->spilled == candidate.sweeps->spilled)
        continue;
      candidate.sweeps = std::move(sweeps);
      candidate.estimate = Estimator(survey_.storage, *candidate.region, *candidate.sweeps)
                               .fastest(sizes_, ceiling_, slicing_.streams_weights);
      if (candidate.estimate.has_several_trips && (!best_ || is_better(candidate.estimate)))
        best_ = candidate;
      // Where little is carried, spilling it would make no room for longer trips.
      const bool carries_little = candidate.estimate.carried <= kept_shares[1] * candidate.estimate.peak;
      if (!candidate.sweeps->had_a_choice || !slicing_.ceiling || carries_little) break;
    }
  }

  bool is_better(const Estimate& estimate) const {
    // Where none fits, one that can be sliced again inside may yet.
    if (std::min(estimate.peak, best_->estimate.peak) > ceiling_ &&
        leaves_all_inside(estimate) != leaves_all_inside(best_->estimate))
      return leaves_all_inside(estimate);
    const double own = std::max(estimate.peak, ceiling_), other = std::max(best_->estimate.peak, ceiling_);
    const bool is_as_lean =
        own == other || (std::min(own, other) > ceiling_ && std::abs(own - other) < least_relief * other);
    return is_as_lean ? estimate.cycles < best_->estimate.cycles : own < other;
  }

  bool leaves_all_inside(const Estimate& estimate) const {
    return estimate.carried <= least_relief * ceiling_ && estimate.peak < (0.5 + least_relief) * survey_.peak;
  }

  const Survey& survey_;
  const LargestSizes& sizes_;
  const Slicing& slicing_;
  const double ceiling_;
  std::optional<Candidate>& best_;
  std::vector<Region> tried_;
};

}  // namespace

Saving saving_of_loop(int64_t in_a_slice, Dim rows, const Value* largest, const Node& first, const Node& last,
                      const LargestSizes& sizes) {
  const std::string how_many =
      sizes.is_bounded(rows)
          ? fmt::format("{} of {}", std::min(static_cast<double>(in_a_slice), sizes(rows)), sizes(rows))
          : std::to_string(in_a_slice);
  const bool is_bounded =
      std::ranges::all_of(largest->shape(), [&](Dim size) { return sizes.is_bounded(size); });
  return {Saving::Kind::sliced,
          fmt::format("{} at a time, from {} to {}", how_many, first.source(), last.source()),
          is_bounded ? static_cast<int64_t>(std::min(sizes.bytes(largest), 0x1p50)) : 0, 0};
}

Survey::Survey(const Graph& graph, const LargestSizes& sizes) : graph(graph), sizes(sizes), storage(graph) {
  const Pressure pressure = pressure_of(graph, storage, sizes);
  const std::vector<double> live = pressure.live_bytes();
  if (live.empty()) return;
  const int64_t at = std::ranges::max_element(live) - live.begin();
  peak = live[at];
  inner_bytes = pressure.steps()[at].inner_bytes;
  node = *std::next(graph.nodes().begin(), at);
  largest = part(pressure.live_at(at), 0, most_seeds);
  if (has_patches(*node)) largest.push_back({node->result(), sizes.bytes(node->result())});
}

Shape Candidate::steps(const Shape& free) const {
  const LargestSizes& sizes = survey->sizes;
  const Estimator estimator(survey->storage, *region, *sweeps);
  Shape steps = to_shape(estimate.steps);
  for (const Dim symbol : free) {
    const auto [least, most] = symbol.bounds();
    const int64_t growth = std::min(most / std::max<int64_t>(least, 1), most_growth);
    if (!sizes.is_bounded(symbol) || growth < 2) continue;
    const LargestSizes smaller = sizes.with(symbol, static_cast<double>(most) / static_cast<double>(growth));
    const auto has_fewer_rows = [&](const Node* node) {
      return smaller(region->find(node)->rows) < sizes(region->find(node)->rows);
    };
    for (size_t i = 0; i < steps.size(); ++i) {
      const std::vector<const Node*>& nodes = sweeps->all[i].nodes;
      const int64_t step = estimate.steps[i];
      if (!nodes.empty() && steps[i].is_constant() && std::ranges::none_of(nodes, has_fewer_rows) &&
          estimator.bytes_in_loop(smaller, i, step * growth) <=
              (1 + least_relief) * estimator.bytes_in_loop(sizes, i, step))
        steps[i] *= min(floor_div(most, max(symbol, 1)), growth);
    }
  }
  return steps;
}

Savings Candidate::savings() const {
  const auto bytes_of = [](const Node* node) { return planned_value(node->result()->type().bytes()); };
  const auto stored_bytes = [&](const Node* node) {
    return region->find(node)->cut && survey->storage.is_stored(node->result())
               ? survey->sizes.bytes(node->result())
               : 0;
  };
  Savings savings;
  std::unordered_set<const Node*> computed;
  for (size_t i = 0; i < sweeps->all.size(); ++i) {
    const Sweep& sweep = sweeps->all[i];
    if (sweep.nodes.empty()) continue;
    const Node* largest = std::ranges::max(sweep.nodes, {}, stored_bytes);
    const Member& member = *region->find(largest);
    savings.push_back(saving_of_loop(member.rate * estimate.steps[i], member.rows, largest->result(),
                                     *sweep.nodes.front(), *sweep.nodes.back(), survey->sizes));
    for (const Node* node : sweep.nodes)
      if (!computed.insert(node).second && is_anchor(node->op()))
        savings.push_back({Saving::Kind::recomputed, node->source(), bytes_of(node), 0});
    for (const Node* sink : sweep.sinks)
      if (sweeps->spilled.contains(sink->result()))
        savings.push_back({Saving::Kind::spilled_in_slices, sink->source(), bytes_of(sink), 0});
  }
  savings.front().cycles = estimate.cycles;
  return savings;
}

void find_better(const Survey& survey, const Slicing& slicing, double ceiling,
                 std::optional<Candidate>& best) {
  Search(survey, slicing, ceiling, best).run();
}

}  // namespace kiln::slicing
