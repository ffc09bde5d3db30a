#pragma once

#include "kiln/capture/import_options.h"
#include "kiln/compiler/options/distribution.h"
#include "kiln/compiler/options/memory.h"
#include "kiln/compiler/options/precision.h"
#include "kiln/ir/data/array.h"

namespace kiln {

struct CompileOptions {
  std::map<std::string, Bounds> dims;      // fixes or bounds free dimensions
  std::map<std::string, Array> constants;  // freezes inputs
  std::vector<std::string> targets{"portable"};
  bool compress = false;
  bool check_numerics = false;
  MemoryOptions memory;
  DistributionOptions distribution;
  PrecisionOptions precision;
  std::set<std::string> kept_inputs;  // ONNX inputs that are not frozen at their initializers
  bool generation = false;            // an ONNX decoder's past and present become variables
  std::optional<DType> cache_type;    // of a language model's keys and values
};

/// Those of the options that `load_model` and `specialize` apply.
ImportOptions import_options(const CompileOptions& options);

/// The options that set the members of `options`, which must outlive them. Their help gives the members'
/// present values as the defaults. Constants have no text form.
OptionTable option_table(CompileOptions& options);

/// What an executable records of its options.
std::string to_json(CompileOptions options);

}  // namespace kiln
