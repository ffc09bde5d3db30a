// The formats that each product could have, and the time that each would save.
#pragma once

#include "kiln/compiler/calibration/statistics.h"

namespace kiln {

/// A way to multiply. Times are shares of the whole model's in f32, as the mean over the targets.
struct Candidate {
  DType format = DType::f32;
  std::optional<Channels> channels;
  double time = 0;
  double error = 0;  // that it adds to the worst output
  double cost = 0;   // the share of the bound that this uses

  bool has_fixed_steps() const { return channels && channels->zero; }
};

struct Product {
  std::string name;
  /// The first is f32. Each other is faster than the more exact ones, and slower than f32 on no target.
  std::vector<Candidate> candidates;
  bool is_in_a_body = false;
  bool is_untested = false;  // by the samples
};

/// For each product, the position of a candidate.
using Choices = std::vector<int64_t>;

/// Of a product, and of one of its candidates.
using Position = std::pair<size_t, int64_t>;

/// What the switchboard's last variable holds.
inline Array as_switches(const Choices& choices) {
  return Array::of(DType::i32, {std::ssize(choices)}, choices);
}

struct Candidates {
  /// A choice that only the switchboard takes, which gives a product the wrong sign and size.
  static constexpr int64_t spoiled = -1;

  /// Only the entry points that the samples call have any, and their sizes are the samples'.
  Candidates(const Module& module, const Samples& samples, const Statistics& statistics,
             const PrecisionOptions& options, const Targets& targets);

  /// The product stays in f32, and its time no longer counts.
  void leave_untested(size_t product);
  /// Of the whole model.
  double time_with(const Choices& choices) const;
  PrecisionOptions options_for(const Choices& choices) const;
  /// A copy of the module that computes every candidate, and takes those that its last variable chooses. So
  /// one compile serves all trials.
  Module switchboard(const Module& module, const Targets& targets) const;

  std::vector<Product> products;
  double multiply_adds = 0;  // of one call
};

/// About what the format adds to one product's result.
double usual_error(DType format);

}  // namespace kiln
