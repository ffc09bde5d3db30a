#include "kiln/scheduler/late_sizes.h"

#include <algorithm>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/sizes.h"
#include "kiln/ir/shape/dim_walk.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

using End = std::optional<Dim>;
using Range = LateSizes::Range;

/// A larger number stands for no limit, and would only overflow.
constexpr int64_t largest_limit = int64_t{1} << 40;

/// A bound beyond this says little about most runs, and would ask the system for more than it may give.
constexpr int64_t most_bytes_at_bound = int64_t{256} << 20;

bool is_modest(Dim bytes) {
  try {
    return planned_value(bytes) <= most_bytes_at_bound;
  } catch (const Error&) {
    return false;  // It overflows.
  }
}

End both(DimOp op, End a, End b) { return a && b ? End(apply(op, *a, *b)) : std::nullopt; }

End either(DimOp op, End a, End b) { return a && b ? both(op, a, b) : a ? a : b; }

bool is_natural(const Range& range) { return range.least && provably_at_most(0, *range.least); }

Range multiply(const Range& a, const Range& b) {
  const auto times = [](End x, End y) { return both(DimOp::multiply, x, y); };
  if (is_natural(a) && is_natural(b)) return {times(a.least, b.least), times(a.most, b.most)};
  if (is_natural(a) && b.most && provably_at_most(*b.most, 0))
    return {times(a.most, b.least), times(a.least, b.most)};
  Range hull{times(a.least, b.least), times(a.least, b.least)};
  for (const End corner : {times(a.least, b.most), times(a.most, b.least), times(a.most, b.most)})
    hull = {both(DimOp::min, hull.least, corner), both(DimOp::max, hull.most, corner)};
  return hull;
}

Range combine(DimOp op, const Range& a, const Range& b) {
  const bool is_exact = b.least && b.least == b.most;
  if (is_exact && a.least && a.least == a.most)
    return {both(op, a.least, b.least), both(op, a.least, b.least)};
  switch (op) {
    case DimOp::add: return {both(op, a.least, b.least), both(op, a.most, b.most)};
    case DimOp::multiply: return multiply(a, b);
    case DimOp::min: return {both(op, a.least, b.least), either(op, a.most, b.most)};
    case DimOp::max: return {either(op, a.least, b.least), both(op, a.most, b.most)};
    case DimOp::stretch: return {both(DimOp::min, a.least, b.least), both(DimOp::max, a.most, b.most)};
    case DimOp::floor_divide: break;
  }
  if (is_exact && is_natural(b)) return {both(op, a.least, b.least), both(op, a.most, b.most)};
  return is_natural(a) && is_natural(b) ? Range{0, a.most} : Range{};
}

}  // namespace

bool LateSizes::is_late(Dim dim) const {
  if (ranges_.empty()) return false;
  Shape symbols;
  dim.collect_symbols(symbols);
  return std::ranges::any_of(symbols, [&](Dim symbol) { return ranges_.contains(symbol); });
}

std::optional<Dim> LateSizes::room_for(Dim bytes) const {
  if (!is_late(bytes)) return bytes;
  const std::optional<Dim> bound = upper_bound(bytes);
  return bound && is_modest(*bound) ? bound : std::nullopt;
}

void LateSizes::add(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    const Op& op = node->op();
    if (const auto* size = op.as<DefineSize>()) define(size->size, upper_bound(size->largest()));
    if (const auto* names = op.as<NameSizes>())
      for (size_t i = 0; i < names->sizes.size(); ++i)
        define(names->sizes[i], upper_bound(max(names->largest(i), 0)));
    if (!is_control_flow(op)) continue;
    if (const auto* repeat = op.as<Repeat>()) define(repeat->index, upper_bound(max(repeat->count - 1, 0)));
    const std::vector<VaryingAxis> axes = varying_axes(*node);
    if (is_loop(op))
      for (const VaryingAxis& varying : axes) define(varying.symbol, std::nullopt);
    for (const Body& body : bodies_of(op)) {
      add(*body);
      for (const auto& [symbol, result, axis] : axes)
        define(symbol, upper_bound(body->outputs()[result]->shape()[axis]));
    }
  }
}

/// A symbol that has several definitions gets the range of them all.
void LateSizes::define(Dim symbol, std::optional<Dim> most) {
  if (most && most->bounds().min > largest_limit) most.reset();
  const int64_t least = symbol.bounds().min;
  Range& range = ranges_.try_emplace(symbol, least < -largest_limit ? End() : least, most).first->second;
  range.most = both(DimOp::max, range.most, most);
}

Range LateSizes::range_of(Dim dim) const {
  if (!is_late(dim)) return {dim, dim};
  try {
    return DimFold<Range>(
        {[](int64_t value) { return Range{value, value}; },
         [&](Dim symbol) { return ranges_.contains(symbol) ? ranges_.at(symbol) : Range{symbol, symbol}; },
         combine})(dim);
  } catch (const Error&) {
    return {};  // A bound that overflows is no bound.
  }
}

}  // namespace kiln
