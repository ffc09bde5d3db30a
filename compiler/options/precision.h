#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kiln/compiler/options/measurement.h"
#include "kiln/passes/formats/channels.h"
#include "kiln/support/dtype.h"

namespace kiln {

struct Calibration;

enum class Precision : uint8_t { f32, bf16, i16, int8 };

/// A product's *format* is f32, i16, bf16, i8 or a block format. People know i8 as "int8".
DType format_of(Precision precision);
std::string_view format_name(DType format);

/// What a compilation may give up in accuracy for speed and size.
struct PrecisionOptions {
  Precision products = Precision::f32;
  std::optional<DType> quantize;    // a block format for weights
  std::vector<std::string> exempt;  // shell patterns for the sources of nodes that stay as they are
  std::optional<double> max_error;
  std::shared_ptr<const Calibration> calibration;

  // Calibration puts these in the place of the last two. They go by the names of products.
  std::map<std::string, DType> formats;
  std::map<std::string, Channels> channels;
  std::optional<Measurement> measured;

  bool lowers() const { return products != Precision::f32 || quantize || !formats.empty(); }
};

/// The calibration has no text form.
OptionTable option_table(PrecisionOptions& options);

}  // namespace kiln
