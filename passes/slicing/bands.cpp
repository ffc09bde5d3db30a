#include "kiln/passes/slicing/bands.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/module.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/passes/rewrite.h"

namespace kiln::slicing {
namespace {

int64_t divide_down(int64_t a, int64_t b) { return floor_div(a, b).constant(); }
int64_t divide_up(int64_t a, int64_t b) { return -divide_down(-a, b); }

bool may_take_a_prefix(const Node& node) { return node.as<Slice>() || node.as<View>() || node.as<Gather>(); }

bool keeps_rows(const SliceRule& rule) {
  return std::ranges::all_of(rule.needs, [](const auto& need) { return !need || need->is_same_rows(); });
}

}  // namespace

History::History(const Ints& reaches, int64_t rows_in_a_trip) {
  // A ring takes more kernels, and its rows are copied twice as well.
  const int64_t longest_halo = 2 * rows_in_a_trip + 8;
  for (const int64_t reach : reaches)
    if (reach <= longest_halo)
      halo = std::max(halo.value_or(0), reach);
    else
      trips_in_ring = std::max(trips_in_ring, divide_up(reach, rows_in_a_trip) + 1);
}

Bands::Bands(const Region& region, const Sweep& sweep, Dim step, std::string name)
    : region_(region),
      sweep_(sweep),
      step_(step),
      name_(std::move(name)),
      first_step_(Dim::symbol(name_ + ".step", {-unbounded, unbounded})) {
  for (const Node* node : sweep.nodes) look_forward(*node);
  const std::unordered_set<const Node*> sinks(sweep.sinks.begin(), sweep.sinks.end());
  for (const Node* node : sweep.nodes | std::views::reverse) plan(*node, sinks.contains(node));

  // The loop starts early enough that no trip has more rows than another.
  for (const Front& each : fronts_) early_steps_ = std::max(early_steps_, divide_up(each.lead, each.rate));
  std::unordered_set<Dim> seen;
  for (const Front& each : sinks_)
    if (const Dim steps = ceil_div(each.rows - each.lead, each.rate) + early_steps_;
        seen.insert(steps).second)
      steps_ = max(steps_, steps);
}

/// A value's *grain* divides all of its bands, so that they begin and end with whole rows of what it was
/// reshaped from. Its earliest lead is the most that it can have while the sweep's first nodes have none.
void Bands::look_forward(const Node& node) {
  const Member& member = *region_.find(&node);
  int64_t grain = 1;
  std::optional<int64_t> lead;
  for (size_t i = 0; i < node.operands().size(); ++i) {
    if (!region_.streams(node, i)) continue;
    const Need& need = *member.rule.needs[i];
    const Node* producer = node.operand(i)->producer();
    const bool is_here = sweep_.computes.contains(producer);
    const int64_t theirs = is_here ? grains_.at(producer) : 1;
    const int64_t own = theirs / std::gcd(theirs, need.stride) * need.divisor;
    if (need.is_exact() &&
        (is_multiple(member.rows, own) || (need.is_same_rows() && !may_take_a_prefix(node))))
      grain = std::lcm(grain, own);
    if (!is_here) continue;
    const int64_t reach = earliest_leads_.at(producer) - need.offset.bounds().max - need.halo;
    lead = std::min(lead.value_or(unbounded), divide_down(reach, need.stride) * need.divisor);
  }
  grains_[&node] = grain;
  earliest_leads_[&node] = divide_down(lead.value_or(0), grain) * grain;
}

void Bands::plan(const Node& node, bool is_sink) {
  const Member& member = *region_.find(&node);
  const std::vector<Band>& wanted = wanted_[&node];
  Plan& plan = plans_[&node];
  const bool is_plain = keeps_rows(member.rule);
  const bool follows_its_user =
      wanted.size() == 1 && !wanted[0].overlaps_next() && (is_plain || !wanted[0].may_repeat);
  if (!is_sink && (follows_its_user || (is_plain && is_free(node.op())))) {
    plan.computed = wanted;
  } else {
    const int64_t high =
        wanted.empty() ? earliest_leads_.at(&node) : std::ranges::max(wanted, {}, &Band::high).high;
    const int64_t grain = grains_.at(&node), lead = divide_up(high, grain) * grain;
    plan.computed = {front(node, lead)};
    if (is_sink) sinks_.push_back(fronts_.back());
    if (std::ranges::any_of(wanted, [&](const Band& band) { return band.rows != plan.computed[0].rows; }))
      for (const Band& band : wanted) plan.reaches.push_back(band.reach_behind(plan.computed[0]));
  }

  for (size_t i = 0; i < node.operands().size(); ++i) {
    const Node* producer = node.operand(i)->producer();
    if (!region_.streams(node, i) || !sweep_.computes.contains(producer)) continue;
    for (const Band& band : plan.computed) {
      const Need& need = *member.rule.needs[i];
      const Band next = needed(band, need, need.cut.rows_in(node.operand(i)->shape()));
      std::vector<Band>& others = wanted_[producer];
      if (std::ranges::count(others, next.rows, &Band::rows) == 0) others.push_back(next);
    }
  }
}

Band Bands::front(const Node& node, int64_t lead) {
  const int64_t grain = grains_.at(&node), rate = region_.find(&node)->rate / grain;
  const Dim rows = floor_div(region_.find(&node)->rows, grain);
  const Dim unclamped = first_step_ * rate + lead / grain, start = clamped(unclamped, rows);
  const Dim count = clamped(unclamped + step_ * rate - start, min(step_ * rate, rows - start));
  fronts_.push_back({rows, rate, lead / grain, count});
  return {{start * grain, count * grain}, lead, lead};
}

Band Bands::needed(const Band& band, const Need& need, Dim rows) {
  auto [start, count] = band.rows;
  Band next{.low = band.low, .high = band.high, .may_repeat = band.may_repeat || need.may_repeat};
  if (need.may_repeat) {
    start = clamped(start, rows - 1);
    next.rows = {start, clamped(count, min(count, rows - start))};
    return next;
  }
  if (const int64_t divisor = need.divisor; divisor > 1) {
    const Dim first = floor_div(start, divisor);
    // No rows need none, wherever they would start.
    count = is_multiple(start, divisor) && is_multiple(count, divisor)
                ? floor_div(count, divisor)
                : clamped(ceil_div(start + count, divisor) - first, min(count, ceil_div(count, divisor) + 1));
    start = first;
    next.low = divide_down(next.low, divisor);
    next.high = divide_up(next.high, divisor);
  }
  // Only where the need keeps pace do these mean anything.
  const auto [least, most] = need.offset.bounds();
  next.low = next.low * need.stride + std::clamp<int64_t>(least, INT32_MIN, INT32_MAX);
  next.high = next.high * need.stride + std::clamp<int64_t>(most, INT32_MIN, INT32_MAX) + need.halo;

  const Dim first = start * need.stride + need.offset, total = count * need.stride + need.halo;
  if (need.most_before != 0) next.before = clamped(-first, min(total, need.most_before));
  if (need.most_after != 0)
    next.after = clamped(first + total - rows, min(total - next.before, need.most_after));
  next.rows = {need.is_exact() ? first : clamped(first, rows), total - next.before - next.after};
  return next;
}

/// A user that has no rows in this trip still takes a halo, which may then be any.
Dim Bands::start_in_window(const Band& band, Rows newest, int64_t halo) {
  if (band.rows == newest) return halo;
  return clamped(band.rows.start - newest.start + halo, newest.count + halo - band.rows.count);
}

History Bands::history_of(const Node& node) const {
  return {plans_.at(&node).reaches, region_.find(&node)->rate * step_.bounds().min};
}

Dim Bands::rows_in_ring(const Node& node) const {
  return step_ * region_.find(&node)->rate * history_of(node).trips_in_ring;
}

std::array<Rows, 2> Bands::places_in_ring(const Node& node, Rows rows) {
  const Dim length = rows_in_ring(node);
  const Dim since_first_trip =
      rows.start + early_steps_ * region_.find(&node)->rate - plans_.at(&node).computed[0].low;
  const Dim start = clamped(since_first_trip - floor_div(since_first_trip, length) * length, length - 1);
  const Dim count = clamped(rows.count, length - start);
  return {Rows{start, count}, Rows{0, rows.count - count}};
}

Dim Bands::clamped(Dim value, Dim limit) {
  for (auto [known, end] = names_by_value_.equal_range(value); known != end; ++known)
    if (names_.limits[known->second] == limit) return names_.sizes[known->second];
  const int64_t most = std::min(value.bounds().max, limit.bounds().max);
  if (most <= 0) return 0;
  names_by_value_.emplace(value, names_.sizes.size());
  names_.values.push_back(value);
  names_.limits.push_back(limit);
  return names_.sizes.emplace_back(Dim::symbol(fmt::format("{}.{}", name_, names_.sizes.size()), {0, most}));
}

Dim Bands::index() const { return Dim::symbol(name_, {0, std::max<int64_t>(trips().bounds().max, 1)}); }

Graph Bands::with_definitions(const Graph& body) const {
  std::map<std::string, Dim> known{{*first_step_.symbol_name(), index() * step_ - early_steps_}};
  // Where the slices come out even, kernels know their size.
  for (const auto& [rows, rate, lead, count] : fronts_)
    if (count.symbol_name() && step_.is_constant() && lead == rate * early_steps_ &&
        trips() * step_ * rate == rows)
      known.emplace(*count.symbol_name(), step_ * rate);
  DimFold<Dim> substituted = substitution(known);

  SymbolSet used;
  used.add(free_symbols(body));
  NameSizes needed;
  for (size_t i = names_.sizes.size(); i-- > 0;) {
    if (known.contains(*names_.sizes[i].symbol_name()) ||
        std::ranges::count(used.symbols(), names_.sizes[i]) == 0)
      continue;
    needed.sizes.push_back(names_.sizes[i]);
    used.add(needed.values.emplace_back(substituted(names_.values[i])));
    used.add(needed.limits.emplace_back(substituted(names_.limits[i])));
  }
  for (Shape* list : {&needed.sizes, &needed.values, &needed.limits}) std::ranges::reverse(*list);

  Graph defined;
  Values inputs;
  for (const Value* input : body.inputs()) inputs.push_back(defined.add_input(input->type()));
  defined.add(needed, {}, sweep_.nodes.front()->source());
  defined.set_outputs(copy_into(defined, body, inputs, known));
  return defined;
}

}  // namespace kiln::slicing
