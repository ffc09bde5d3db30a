#pragma once

#include <cmath>

#include "kiln/codegen/body/reduction.h"
#include "kiln/codegen/emit/memory.h"
#include "kiln/codegen/math/double_double.h"

namespace kiln::emit {

/// What one invocation has combined so far. A long sum of floats also keeps what rounding has lost, since
/// many GPUs are slow with f64 or lack it.
class Total {
 public:
  Total(Expr identity, Combine combine, bool is_sum, Dim terms)
      : combine_(std::move(combine)), total_(identity) {
    constexpr int64_t most_plain_terms = 256;
    if (is_sum && is_float(identity.dtype()) && !provably_at_most(terms, most_plain_terms))
      lost_.emplace(identity);
  }
  Total(Reduction reduction, DType dtype, int lanes, Dim terms)
      : Total(identity_of(reduction, dtype, lanes), combining(reduction), reduction == Reduction::sum,
              terms) {}

  /// What it would be with one more term.
  Expr with(Expr term) const { return combine_(total_, lost_ ? *lost_ + term : term); }
  Expr get() const { return total_; }

  void add(Expr term) const {
    if (!lost_) return total_.set(with(term));
    const DoubleDouble sum = DoubleDouble::sum(total_, *lost_ + term);
    total_.set(sum.high);
    lost_->set(select(abs(sum.low) < HUGE_VAL, sum.low, 0));
  }

 private:
  Combine combine_;
  Var total_;
  std::optional<Var> lost_;
};

}  // namespace kiln::emit
