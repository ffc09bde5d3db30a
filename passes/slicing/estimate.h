// What a region's sweeps would cost in memory and time, and how long their trips should be.
#pragma once

#include "kiln/passes/slicing/bands.h"
#include "kiln/passes/slicing/pressure.h"

namespace kiln::slicing {

struct Estimate {
  Ints steps;         // of a trip, for each sweep
  double peak = 0;    // from the first sweep on, for as long as anything of theirs is live
  double cycles = 0;  // more than with no slices, or fewer where they stay in a cache
  double unsliced_cycles = 0;
  double carried = 0;              // of the peak, the most that lasts beyond a trip
  bool has_several_trips = false;  // in any sweep
};

class Estimator {
 public:
  Estimator(const Storage& storage, const Region& region, const Sweeps& sweeps);

  /// With the fastest steps that keep within the ceiling, or else come near the least that can be reached.
  Estimate fastest(const LargestSizes& sizes, double ceiling, bool streams_weights) const;
  /// The most bytes that a sweep's loop holds itself.
  double bytes_in_loop(const LargestSizes& sizes, size_t sweep, int64_t step) const;

 private:
  struct Loop {
    std::unordered_map<const Value*, Ints> reaches;  // of the values that keep a history
    std::vector<const Value*> reads;                 // from outside
    Dim steps;
  };

  Loop describe(const Sweep& sweep) const;
  History history_of(size_t sweep, const Node& node, int64_t step) const;
  double bytes_of_rows(const LargestSizes& sizes, const Value* value, int64_t step, int64_t halo = 0) const;
  double cycles_of_loop(const LargestSizes& sizes, size_t sweep, int64_t step, bool streams_weights) const;
  double cycles_as_it_stands(const LargestSizes& sizes) const;
  double bytes_of_histories(const LargestSizes& sizes, size_t sweep, int64_t step) const;
  double bytes_of_weights(const LargestSizes& sizes, const Node& node) const;

  const Storage& storage_;
  const Region& region_;
  const Sweeps& sweeps_;
  std::vector<Loop> loops_;
};

}  // namespace kiln::slicing
