#include "kiln/passes/slicing/estimate.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "kiln/ir/interpret/folding.h"
#include "kiln/passes/rewrite.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/transfer_cost.h"

namespace kiln::slicing {
namespace {

/// Working out a launch's sizes, handing it to the workers, and waiting for the last of them.
constexpr double cycles_per_launch = 6000;
/// A halo is copied into its window and out again.
constexpr double cycles_per_halo_byte = 0.2;
/// Even from the nearest cache, weights are read for each slice.
constexpr double cycles_per_weight_byte = 0.05;

/// Shorter trips are not worth a saving of less than this share.
constexpr double least_saving = 0.125;
constexpr int64_t longest_step = 1 << 20;

/// Winograd's method at its usual tile: the rows of that, how much larger a filter gets, and about how many
/// bytes its kernels pass on for each one of the result.
constexpr double winograd_tile = 4, growth_of_filter = 4, patch_bytes_per_byte = 4;

}  // namespace

Estimator::Estimator(const Storage& storage, const Region& region, const Sweeps& sweeps)
    : storage_(storage), region_(region), sweeps_(sweeps) {
  for (const Sweep& sweep : sweeps.all) loops_.push_back(describe(sweep));
}

Estimator::Loop Estimator::describe(const Sweep& sweep) const {
  const Bands bands(region_, sweep, 1, "slice");
  Loop loop{.steps = bands.steps()};
  for (const Node* node : sweep.nodes) {
    if (!bands[node].reaches.empty()) loop.reaches[node->result()] = bands[node].reaches;
    for (size_t i = 0; i < node->operands().size(); ++i)
      if (!region_.streams(*node, i) || !sweep.computes.contains(node->operand(i)->producer()))
        loop.reads.push_back(node->operand(i));
  }
  return loop;
}

History Estimator::history_of(size_t sweep, const Node& node, int64_t step) const {
  const auto found = loops_[sweep].reaches.find(node.result());
  return {found == loops_[sweep].reaches.end() ? Ints{} : found->second, region_.find(&node)->rate * step};
}

double Estimator::bytes_of_rows(const LargestSizes& sizes, const Value* value, int64_t step,
                                int64_t halo) const {
  const Member* member = region_.find(value->producer());
  if (!member || !member->cut) return sizes.bytes(value);
  const double rows = std::max(sizes(member->rows), 1.0);
  return sizes.bytes(value) / rows *
         (std::min(rows, static_cast<double>(member->rate * step)) + static_cast<double>(halo));
}

double Estimator::bytes_of_histories(const LargestSizes& sizes, size_t sweep, int64_t step) const {
  double bytes = 0;
  for (const Node* node : sweeps_.all[sweep].nodes) {
    const History history = history_of(sweep, *node, step);
    if (const int64_t rows =
            history.halo.value_or(0) + history.trips_in_ring * region_.find(node)->rate * step)
      bytes += bytes_of_rows(sizes, node->result(), 0, rows);
  }
  return bytes;
}

double Estimator::bytes_in_loop(const LargestSizes& sizes, size_t sweep, int64_t step) const {
  Pressure pressure;
  std::unordered_set<const Value*> loaded;
  for (const Node* node : sweeps_.all[sweep].nodes) {
    for (const Value* operand : node->operands())
      if (sweeps_.spilled.contains(operand) && !sweeps_.all[sweep].computes.contains(operand->producer()) &&
          loaded.insert(operand).second)
        pressure.add({.makes = {{operand, bytes_of_rows(sizes, operand, step)}}});
    const Value* result = node->result();
    const History history = history_of(sweep, *node, step);
    const Member& member = *region_.find(node);
    const double share =
        std::min(static_cast<double>(member.rate * step) / std::max(sizes(member.rows), 1.0), 1.0);
    const auto bytes_of = [&](const Value* value) {
      return value == result ? bytes_of_rows(sizes, value, step, history.halo.value_or(0))
                             : share * sizes.bytes(value);
    };
    pressure.add(*node, history.halo || storage_.is_stored(result) || sweeps_.spilled.contains(result),
                 bytes_of);
  }
  return bytes_of_histories(sizes, sweep, step) + pressure.peak();
}

/// Of what a product needs whole in each slice.
double Estimator::bytes_of_weights(const LargestSizes& sizes, const Node& node) const {
  double bytes = 0;
  for (size_t i = 0; node.op().kind() == OpKind::strided_anchor && i < node.operands().size(); ++i)
    if (!region_.find(&node)->rule.needs[i]) bytes += sizes.bytes(strip_views(node.operand(i)));
  return bytes * (has_patches(node) ? growth_of_filter : 1);
}

double Estimator::cycles_of_loop(const LargestSizes& sizes, size_t sweep, int64_t step,
                                 bool streams_weights) const {
  const Loop& loop = loops_[sweep];
  const std::vector<const Node*>& nodes = sweeps_.all[sweep].nodes;
  double weights = 0;
  for (const Node* node : nodes) weights += bytes_of_weights(sizes, *node);
  const double per_weight_byte = cycles_per_weight_byte + cycles_per_missed_byte(weights) / 2 +
                                 (streams_weights ? cycles_per_loaded_byte / 2 : 0);
  const double all_trips = std::ceil(sizes(loop.steps) / static_cast<double>(step));
  double cycles = 0;
  for (const Node* node : nodes) {
    const Member& member = *region_.find(node);
    const Value* result = node->result();
    const double rows = static_cast<double>(member.rate * step), trips = std::ceil(sizes(member.rows) / rows);
    const double bytes = sizes.bytes(result);
    if (!is_free(node->op())) {
      const bool is_tiled = has_patches(*node) && member.cut && member.cut->axis > 0;
      const double waste = is_tiled ? std::ceil(rows / winograd_tile) * winograd_tile / rows : 1;
      cycles += sizes(unfused_cycles(*node)) * (1 + (waste - 1) / 2);
    }
    cycles += (trips - 1) * bytes_of_weights(sizes, *node) * per_weight_byte;
    if (!member.cut)
      cycles += trips * (2 * cycles_per_launch + bytes * cycles_per_halo_byte + 2 * cycles_to_keep(bytes));
    else if (sweeps_.spilled.contains(result))
      cycles += trips * 2 * cycles_per_transfer + cycles_to_spill(bytes);
    else if (sweeps_.kept.contains(result))
      cycles += trips * cycles_per_launch + cycles_to_keep(bytes);
    else if (storage_.is_stored(result) || loop.reaches.contains(result))
      cycles +=
          trips * cycles_per_launch + bytes * cycles_per_missed_byte(bytes_of_rows(sizes, result, step));
    if (has_patches(*node))
      cycles += trips * 2 * cycles_per_launch +
                patch_bytes_per_byte * bytes * cycles_per_missed_byte(2 * bytes_of_rows(sizes, result, step));
    const History history = history_of(sweep, *node, step);
    if (history.halo > 0)
      cycles += all_trips * (2 * cycles_per_launch +
                             bytes_of_rows(sizes, result, 0, *history.halo) * cycles_per_halo_byte);
    if (history.trips_in_ring > 0) cycles += trips * 3 * cycles_per_launch + bytes * cycles_per_halo_byte;
  }
  return cycles;
}

double Estimator::cycles_as_it_stands(const LargestSizes& sizes) const {
  double cycles = 0;
  std::unordered_set<const Node*> seen;
  for (const Node* node : sweeps_.all | std::views::transform(&Sweep::nodes) | std::views::join) {
    if (is_free(node->op()) || !seen.insert(node).second) continue;
    const double bytes = sizes.bytes(node->result());
    cycles += sizes(unfused_cycles(*node));
    if (storage_.is_stored(node->result())) cycles += cycles_per_launch + cycles_to_keep(bytes);
    if (has_patches(*node))
      cycles += 2 * cycles_per_launch + patch_bytes_per_byte * bytes * cycles_per_missed_byte(2 * bytes);
  }
  return cycles;
}

Estimate Estimator::fastest(const LargestSizes& sizes, double ceiling, bool streams_weights) const {
  Pressure around;
  std::vector<size_t> positions;
  for (size_t i = 0; i < loops_.size(); ++i) {
    for (const Node* node : sweeps_.all[i].before) around.add(*node, storage_, sizes);
    positions.push_back(around.steps().size());
    Pressure::Step step{.reads = loops_[i].reads};
    for (const Node* sink : sweeps_.all[i].sinks)
      if (const Value* result = sink->result(); sweeps_.kept.contains(result))
        step.makes.push_back({result, storage_.has_a_home(result) ? 0 : sizes.bytes(result)});
    around.add(std::move(step));
  }
  const std::vector<double> live = around.live_bytes();
  const auto ends = around.ends();

  Estimate estimate{.steps = Ints(loops_.size(), 1), .unsliced_cycles = cycles_as_it_stands(sizes)};
  estimate.cycles = -estimate.unsliced_cycles;
  for (size_t i = 0; i < loops_.size(); ++i) {
    if (sweeps_.all[i].sinks.empty()) continue;
    estimate.peak = std::max(estimate.peak, live[positions[i]] + bytes_in_loop(sizes, i, 1));
    estimate.carried = std::max(estimate.carried, live[positions[i]] + bytes_of_histories(sizes, i, 1));
    for (const auto& [value, bytes] : around.steps()[positions[i]].makes)
      for (size_t step = positions[i]; bytes > 0 && step <= ends.at(value); ++step)
        estimate.peak = std::max(estimate.peak, live[step]);
  }
  const double limit = estimate.peak <= ceiling ? ceiling : estimate.peak * (1 + least_saving);
  for (size_t i = 0; i < loops_.size(); ++i) {
    if (sweeps_.all[i].sinks.empty()) continue;
    double fewest = INFINITY, bytes = 0;
    // Powers of two, which tiles divide.
    for (int64_t step = 1; step <= longest_step; step *= 2) {
      const double held = live[positions[i]] + bytes_in_loop(sizes, i, step);
      if (held > limit) break;
      if (const double cycles = cycles_of_loop(sizes, i, step, streams_weights); cycles < fewest)
        std::tie(fewest, estimate.steps[i], bytes) = std::tuple(cycles, step, held);
      if (static_cast<double>(step) >= sizes(loops_[i].steps)) break;
    }
    estimate.cycles += fewest;
    estimate.has_several_trips |= static_cast<double>(estimate.steps[i]) < sizes(loops_[i].steps);
    estimate.peak = std::max(estimate.peak, bytes);
  }
  return estimate;
}

}  // namespace kiln::slicing
