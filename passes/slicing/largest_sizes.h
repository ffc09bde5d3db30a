#pragma once

#include "kiln/ir/shape/dim_walk.h"
#include "kiln/scheduler/late_sizes.h"

namespace kiln::slicing {

/// Sizes at the largest call. They are not whole numbers, because those without a bound would overflow.
class LargestSizes {
 public:
  /// A symbol that has no useful bound counts as `without_bound`. One symbol may be `fixed` at another value.
  LargestSizes(LateSizes late, double without_bound, std::optional<std::pair<Dim, double>> fixed = {});

  double operator()(Dim dim) const;
  double bytes(const Value* value) const { return (*this)(value->type().bytes()); }

  LargestSizes with(Dim symbol, double value) const { return {late_, without_bound_, {{symbol, value}}}; }
  LargestSizes with_symbols_of(const Graph& graph) const;
  bool is_bounded(Dim dim) const;

 private:
  double of_symbol(Dim symbol) const;

  LateSizes late_;
  double without_bound_;
  std::optional<std::pair<Dim, double>> fixed_;
  mutable std::unordered_map<Dim, double> known_;
};

}  // namespace kiln::slicing
