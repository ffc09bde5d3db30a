#pragma once

#include "kiln/codegen/emit/control.h"

namespace kiln::emit {

/// Keeps the digits of sums with very many terms. A float that has grown large rounds small terms away: an
/// f32 stops counting ones at 2^24. So after each run of terms, the sums move into f64 totals and start
/// again. Sums of integers, and those that are known to be short, cost no code.
class LongSums {
 public:
  static constexpr int64_t run_terms = 1024;

  /// Each of `sums` starts at zero and will get `terms` terms. Up to `most_in_one_run` are left alone, which
  /// by default covers the depth of an ordinary layer.
  LongSums(std::span<const Var> sums, Dim terms, int64_t most_in_one_run = 8 * run_terms);

  bool has_runs() const { return runs_.has_value(); }
  /// Covers [0, terms) with calls of `add(first, count)`, each of which adds that many terms to each sum.
  void in_runs(Dim terms, const std::function<void(Expr first, Expr count)>& add) const;
  /// Says that each sum has just got this many terms.
  void count(Expr terms) const;
  /// Leaves the totals in the sums.
  void finish() const;

 private:
  struct Runs {
    Expr are_several;
    Expr length;
    Var pending;  // the terms in the sums
    Pointer totals;
    Pointer parked;  // room for the sums
  };

  int lanes() const { return sums_[0].get().lanes(); }
  void when_run_ends(Expr terms, const Block& then) const;
  void park() const;
  void fetch_parked() const;
  /// Leaves zeros in their place.
  void add_parked_to_totals() const;
  void for_each(const std::function<void(const Var& sum, Pointer total, int lanes)>& visit) const;

  std::span<const Var> sums_;
  std::optional<Runs> runs_;
};

}  // namespace kiln::emit
