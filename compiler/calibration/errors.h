// How far outputs lie from those of the f32 executable.
#pragma once

#include <map>

#include "kiln/ir/data/array.h"

namespace kiln {

/// Of each output, over several samples. For floats an error is the root mean square of the change, as a
/// share of the output's own. For any other type it is the share of elements that change.
class Errors {
 public:
  /// Another shape, or a NaN or an infinity in another place, makes the error infinite.
  void add(const std::string& output, const Array& expected, const Array& actual);
  void add_failure() { has_failed_ = true; }

  std::map<std::string, double> by_output() const;
  double worst() const;
  /// How much of `bound` the worst output uses, in a measure in which independent errors add up.
  double share_of(double bound) const { return share_of(bound, 0); }
  /// The same with a standard error added, since other samples will differ as these do among themselves.
  double cautious_share_of(double bound) const { return share_of(bound, 1); }

 private:
  struct Output {
    bool is_float;
    std::vector<double> changes, wholes;  // sums of squares or counts, for each sample

    double share(double standard_errors) const;
  };
  double share_of(double bound, double standard_errors) const;

  std::map<std::string, Output> outputs_;
  bool has_failed_ = false;
};

}  // namespace kiln
