// The ways to slice the tensors that are live at a graph's peak, and which of them is best.
#pragma once

#include "kiln/passes/slicing/estimate.h"
#include "kiln/passes/slicing/slice_activations.h"

namespace kiln::slicing {

/// A graph, with where its arena is estimated to be fullest.
struct Survey {
  Survey(const Graph& graph, const LargestSizes& sizes);

  const Graph& graph;
  const LargestSizes& sizes;
  Storage storage;
  double peak = 0;
  double inner_bytes = 0;                 // of the peak, those within its node
  Node* node = nullptr;                   // at the peak
  std::vector<Pressure::Tensor> largest;  // that are live there, and what that node makes
};

struct Candidate {
  const Survey* survey;
  std::shared_ptr<const Region> region;
  std::shared_ptr<const Sweeps> sweeps;
  Estimate estimate;

  /// For each sweep. Where a row's size follows one of the `free` dimensions, a trip takes more rows in the
  /// calls that have shorter ones.
  Shape steps(const Shape& free) const;
  /// For people, and for the search of a budget.
  Savings savings() const;
};

/// Describes a loop from one node to another, which takes that many of its `rows` at a time.
Saving saving_of_loop(int64_t in_a_slice, Dim rows, const Value* largest, const Node& first, const Node& last,
                      const LargestSizes& sizes);

/// A saving of less than this share is no reason to choose one way over another.
inline constexpr double least_relief = 0.1;

/// Replaces `best` with any way that is better: the fastest that keeps within the ceiling, or else the
/// leanest.
void find_better(const Survey& survey, const Slicing& slicing, double ceiling,
                 std::optional<Candidate>& best);

}  // namespace kiln::slicing
