#pragma once

#include <functional>

#include "kiln/capture/import_options.h"
#include "kiln/compiler/distribution_options.h"
#include "kiln/compiler/memory_options.h"
#include "kiln/compiler/precision_options.h"
#include "kiln/ir/array.h"
#include "kiln/target/cpu.h"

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
};

/// Those of the options that `load_model` and `specialize` apply.
ImportOptions import_options(const CompileOptions& options);

/// One option as text. The command line, --config files and Python all go through these.
struct Option {
  enum class Kind : uint8_t {
    flag,     // "true" or "false"
    single,   // a later value replaces an earlier one
    by_name,  // NAME or NAME=VALUE, once for each name
  };

  std::string name;
  Kind kind;
  std::string value_name;
  std::string help;
  std::function<void(const std::string& value)> set;  // throws Error for a bad value
  /// The text that sets it as it is now, for an option whose value is not recorded otherwise.
  std::function<std::string()> get;
};
using OptionTable = std::vector<Option>;

/// The options that set the members of `options`, which must outlive them. Constants have no text form.
OptionTable option_table(CompileOptions& options);

/// Parts of that table.
OptionTable option_table(MemoryOptions& options);
OptionTable option_table(DistributionOptions& options);
OptionTable option_table(PrecisionOptions& options);
/// As --stage-option takes them.
std::vector<std::string> stage_option_texts(std::map<int, StageOptions> stages);

/// Sets the options that a JSON object names.
void apply_json(const OptionTable& table, std::string_view json);

/// What an executable records of its options, in the form that `apply_json` reads.
std::string to_json(const CompileOptions& options);

/// Splits NAME=VALUE at its last equals sign, or its first.
std::pair<std::string, std::string> split_assignment(const std::string& text, bool at_last = true);

/// The CPUs that the names stand for, the best first. `host` and `portable` take in a level that adds
/// dot products only if those are `used`.
std::vector<const Cpu*> resolve_targets(const std::vector<std::string>& names, DotProducts used = {});

}  // namespace kiln
