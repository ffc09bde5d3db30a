#pragma once

#include <array>

#include "kiln/capture/onnx/datum.h"
#include "kiln/capture/trace.h"

namespace kiln::onnx {

/// Both sides of a choice that the run makes, recorded but not yet joined.
class Branches {
 public:
  /// `convert` gives the results of one side.
  Branches(Tensor condition, const std::function<Data(bool side)>& convert);

  /// The side that is left, if the other could only fail.
  std::optional<bool> only_side() const;
  /// Makes a run fail if it takes the other.
  void require_only_side() const;

  /// Whether a result has other ranks on the two sides, or is a shape that would give other ranks.
  bool differ_in_rank(size_t result) const;
  /// Whether it is known on both sides, and would no longer be once they are joined.
  bool differ_in_value(size_t result) const;
  size_t result_count() const { return sides_[0].results.size(); }
  /// Nothing unless it is a tensor.
  std::optional<int64_t> rank(bool side, size_t result) const;

  /// Those that hold the results of both sides.
  Forms forms() const;
  Data join() const;

 private:
  struct Result {
    std::optional<int64_t> rank;
    std::optional<Shape> known;
  };
  struct Side {
    std::optional<Trace> trace;
    std::string failure;
    Forms forms;  // as they were recorded
    Forms seen_outside;
    std::vector<Result> results;

    Data replay() const { return data_from(trace->replay({}), forms); }
  };

  static Side record(const std::function<Data()>& convert);

  Tensor condition_;
  std::array<Side, 2> sides_;  // false, true
};

}  // namespace kiln::onnx
