#include <algorithm>
#include <numeric>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/passes/distribution/passes.h"
#include "kiln/passes/distribution/ties.h"
#include "kiln/scheduler/aliases.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

/// Of a tensor that one core writes and another reads.
constexpr double crossing_bytes_per_cycle = 8;

/// Each cut is sought among this many places on either side of where the costs would be equal.
constexpr size_t places_each_way = 32;

/// A place between two nodes.
struct Place {
  size_t position;  // of the second
  double cycles_before;
  double crossing_cycles;
};

/// The places that part no tie and have work before and after them, between the start and the end.
std::vector<Place> places_in(const Order& order) {
  std::unordered_map<const Node*, size_t> positions;
  std::unordered_map<const Value*, size_t> last_uses;
  for (const Node* node : order) {
    for (const Value* operand : node->operands()) last_uses[viewed_value(operand)] = positions.size();
    positions.emplace(node, positions.size());
  }
  std::vector<int64_t> ties(order.size() + 2), bytes(order.size() + 2);
  for (const Tie& tie : find_ties(order)) {
    ++ties[tie.first ? positions.at(tie.first) + 1 : 0];
    --ties[positions.at(tie.last) + 1];
  }
  for (const Node* node : order) {
    if (node->as<Constant>()) continue;
    for (const Value* value : node->results()) {
      const auto last = last_uses.find(value);
      if (last == last_uses.end()) continue;
      bytes[positions.at(node) + 1] += typical_value(value->type().bytes());
      bytes[last->second + 1] -= typical_value(value->type().bytes());
    }
  }
  for (std::vector<int64_t>* changes : {&ties, &bytes})
    std::partial_sum(changes->begin(), changes->end(), changes->begin());

  std::vector<Place> places{{0, 0, 0}};
  double cycles = 0;
  for (size_t position = 0; position < order.size(); ++position) {
    const double own = estimate_cycles(*order[position]);
    if (own > 0 && cycles > 0 && ties[position] == 0)
      places.push_back({position, cycles, bytes[position] / crossing_bytes_per_cycle});
    cycles += own;
  }
  places.push_back({order.size(), cycles, 0});
  return places;
}

/// Some cuts, of which the last is at one place.
struct Cuts {
  std::pair<double, double> cost;  // of the slowest stage, and then of all crossings
  std::vector<size_t> places;
};

}  // namespace

double estimate_cycles(const Graph& graph) {
  double cycles = 0;
  for (const Node* node : graph.nodes()) cycles += estimate_cycles(*node);
  return cycles;
}

double estimate_cycles(const Node& node) {
  if (const auto* kernel = node.as<Fused>()) {
    int64_t weight_bytes = 0;
    for (const Value* operand : node.operands())
      if (viewed_value(operand)->made_by<Constant>()) weight_bytes += operand->type().bytes().constant();
    return cycles_with_cold_weights(KernelBody(*kernel->body), weight_bytes);
  }
  if (is_anchor(node.op()) || is_pointwise(node.op()))
    return static_cast<double>(typical_value(unfused_cycles(node)));
  double cycles = 0;
  for (const Body& body : bodies_of(node.op())) cycles = std::max(cycles, estimate_cycles(*body));
  const auto* repeat = node.as<Repeat>();
  return cycles * (repeat ? typical_value(repeat->count) : node.as<While>() ? default_symbol_value : 1);
}

Staging stage_by_cost(const Order& order, int count) {
  const std::vector<Place> places = places_in(order);
  const size_t end = places.size() - 1;
  Staging staging{.count = static_cast<int>(std::min<size_t>(count, end))};

  std::vector<Cuts> best{{{0, 0}, {0}}};
  for (int cut = 1; cut <= staging.count; ++cut) {
    const size_t highest = end - (staging.count - cut), lowest = cut == staging.count ? end : cut;
    const auto even = std::ranges::lower_bound(places, places.back().cycles_before * cut / staging.count, {},
                                               &Place::cycles_before);
    const size_t centre =
        std::clamp<size_t>(even - places.begin(), std::max(lowest, best.front().places.back() + 1), highest);
    std::vector<Cuts> next;
    for (size_t place = std::max(lowest, centre - std::min(centre, places_each_way));
         place <= std::min(highest, centre + places_each_way); ++place) {
      std::optional<Cuts> cheapest;
      for (const Cuts& earlier : best) {
        const Place &from = places[earlier.places.back()], &to = places[place];
        const double cycles =
            to.cycles_before - from.cycles_before + from.crossing_cycles + to.crossing_cycles;
        const std::pair cost(std::max(earlier.cost.first, cycles), earlier.cost.second + to.crossing_cycles);
        if (earlier.places.back() < place && (!cheapest || cost < cheapest->cost))
          cheapest = {cost, joined(earlier.places, {place})};
      }
      if (cheapest) next.push_back(*cheapest);
    }
    best = std::move(next);
  }
  for (int stage = 0; stage < staging.count; ++stage)
    for (size_t position = places[best[0].places[stage]].position;
         position < places[best[0].places[stage + 1]].position; ++position)
      staging.stage_of[order[position]] = stage;
  return staging;
}

}  // namespace kiln
