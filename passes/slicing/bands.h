// Which rows of each value a trip of a sweep computes. Every row is computed once. A value whose users need
// more than its newest rows keeps those before them, its halo, from the trips before, and runs as far ahead
// of its users as their windows reach. In the first trips, the last nodes therefore have no rows yet.
#pragma once

#include "kiln/ir/primitives/sizes.h"
#include "kiln/passes/slicing/sweeps.h"

namespace kiln::slicing {

/// The rows that are needed of a value in one trip.
struct Band {
  Rows rows;
  /// In a trip from step `p` to step `q`, they lie between `rate * p + low` and `rate * q + high`.
  int64_t low = 0, high = 0;
  bool may_repeat = false;  // as in Need
  Dim before, after;        // as in SliceOf

  bool overlaps_next() const { return low != high; }
  /// How many rows before the newest it may need. A row that is repeated must stay once it has come.
  int64_t reach_behind(const Band& newest) const { return newest.low - low + may_repeat; }
};

/// Where the users of a value find the rows of earlier trips. Those that reach back a little read a *window*
/// of the halo and the newest rows. A long halo, as a skip connection has, would be dear to move along in
/// each trip, so it lies in a *ring*, where new rows replace the oldest.
struct History {
  History(const Ints& reaches, int64_t rows_in_a_trip);

  bool is_in_window(int64_t reach) const { return halo && reach <= *halo; }

  std::optional<int64_t> halo;  // of the window
  int64_t trips_in_ring = 0;
};

class Bands {
 public:
  struct Plan {
    /// What is computed: one band, or one for each user of a view.
    std::vector<Band> computed;
    /// Of each user, unless they all take just what is computed.
    Ints reaches;
  };

  /// Each trip takes `step` steps. The symbols' names start with `name`.
  Bands(const Region& region, const Sweep& sweep, Dim step, std::string name);

  const Plan& operator[](const Node* node) const { return plans_.at(node); }
  /// What a band of a result needs of an operand that has `rows` in all.
  Band needed(const Band& band, const Need& need, Dim rows);
  /// Where a band starts in the window of a value, which also holds the rows `newest`.
  Dim start_in_window(const Band& band, Rows newest, int64_t halo);
  /// Where some rows of a node lie in its ring: a run, and what goes on at the ring's start. The newest rows
  /// never wrap around.
  std::array<Rows, 2> places_in_ring(const Node& node, Rows rows);

  History history_of(const Node& node) const;
  Dim rows_in_ring(const Node& node) const;

  /// How many steps the loop takes in all.
  Dim steps() const { return steps_; }
  Dim trips() const { return ceil_div(steps_, step_); }
  /// The symbol that counts the trips.
  Dim index() const;
  /// The body, with the node that gives the bands' symbols their values.
  Graph with_definitions(const Graph& body) const;

 private:
  /// A run of rows that goes on where it stopped in the last trip.
  struct Front {
    Dim rows;
    int64_t rate, lead;
    Dim count;
  };

  void look_forward(const Node& node);
  void plan(const Node& node, bool is_sink);
  Band front(const Node& node, int64_t lead);
  Dim clamped(Dim value, Dim limit);

  const Region& region_;
  const Sweep& sweep_;
  const Dim step_;
  const std::string name_;
  const Dim first_step_;  // of the trip
  std::unordered_map<const Node*, int64_t> grains_, earliest_leads_;
  std::unordered_map<const Node*, std::vector<Band>> wanted_;
  std::unordered_map<const Node*, Plan> plans_;
  std::vector<Front> fronts_, sinks_;
  int64_t early_steps_ = 0;
  Dim steps_;
  NameSizes names_;
  std::unordered_multimap<Dim, size_t> names_by_value_;
};

}  // namespace kiln::slicing
