#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kiln/compiler/options/option.h"
#include "kiln/support/dtype.h"

namespace kiln {

enum class Precision : uint8_t { f32, bf16 };

/// What a compilation may give up in accuracy for speed and size.
struct PrecisionOptions {
  Precision products = Precision::f32;
  std::optional<DType> quantize;    // a block format for weights
  std::vector<std::string> exempt;  // shell patterns for the sources of nodes that stay as they are

  bool lowers() const { return products != Precision::f32 || quantize; }
};

OptionTable option_table(PrecisionOptions& options);

}  // namespace kiln
