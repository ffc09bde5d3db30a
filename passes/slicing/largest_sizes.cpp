#include "kiln/passes/slicing/largest_sizes.h"

#include <cmath>

namespace kiln::slicing {
namespace {

/// Exporters give bounds such as 2^31 to mean none.
bool has_useful_bound(Dim size) { return size.bounds().max < 1 << 30; }

double combine(DimOp op, double a, double b) {
  switch (op) {
    case DimOp::add: return a + b;
    case DimOp::multiply: return a * b;
    case DimOp::floor_divide: return b == 0 ? 0 : std::floor(a / b);
    case DimOp::min: return std::min(a, b);
    case DimOp::max: return std::max(a, b);
    case DimOp::stretch: return a == 1 ? b : a;
  }
  __builtin_unreachable();
}

}  // namespace

LargestSizes::LargestSizes(LateSizes late, double without_bound, std::optional<std::pair<Dim, double>> fixed)
    : late_(std::move(late)), without_bound_(without_bound), fixed_(std::move(fixed)) {}

LargestSizes LargestSizes::with_symbols_of(const Graph& graph) const {
  LateSizes late = late_;
  late.add(graph);
  return {std::move(late), without_bound_, fixed_};
}

double LargestSizes::of_symbol(Dim symbol) const {
  if (fixed_ && fixed_->first == symbol) return fixed_->second;
  const std::optional<Dim> bound = late_.upper_bound(symbol);
  if (bound && *bound != symbol) return (*this)(*bound);
  const auto [least, most] = symbol.bounds();
  return has_useful_bound(symbol) ? static_cast<double>(most)
                                  : std::max(static_cast<double>(least), without_bound_);
}

bool LargestSizes::is_bounded(Dim dim) const {
  const std::optional<Dim> bound = late_.upper_bound(dim);
  return bound && has_useful_bound(*bound);
}

double LargestSizes::operator()(Dim dim) const {
  if (dim.is_constant()) return static_cast<double>(dim.constant());
  if (const auto found = known_.find(dim); found != known_.end()) return found->second;
  const double value = DimFold<double>({[](int64_t number) { return static_cast<double>(number); },
                                        [this](Dim symbol) { return of_symbol(symbol); }, combine})(dim);
  return known_[dim] = std::max(value, 0.0);
}

}  // namespace kiln::slicing
