#pragma once

#include "kiln/compiler/calibration/errors.h"
#include "kiln/compiler/calibration/laboratory.h"

namespace kiln {

/// Samples, in order, with the outputs that they should give.
class Reference {
 public:
  struct Parts {
    Errors seen, held_out;
  };

  Reference(const Module& module, const Laboratory& laboratory, const runtime::Executable& exact);

  /// With up to `count` samples of each entry point that are not held out. A model with state needs all that
  /// come before them too.
  Reference thinned_to(int64_t count) const;
  Parts errors_of(const runtime::Executable& executable, const std::optional<Array>& last_variable) const;

 private:
  const Module& module_;
  const Laboratory& laboratory_;
  Samples samples_;
  std::map<const Sample*, Outputs> expected_;
};

}  // namespace kiln
