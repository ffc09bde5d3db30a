// An option is described once. The command line, --config files, Python, the help, what an executable records
// and the compile cache's key all follow from that description.
#pragma once

#include <functional>
#include <map>
#include <variant>

#include "kiln/ir/shape/type.h"

namespace kiln {

struct Option {
  enum class Kind : uint8_t {
    flag,     // "true" or "false"
    single,   // a later value replaces an earlier one
    by_name,  // NAME or NAME=VALUE, once for each name
    record,   // a JSON object that the compiler has written, which only JSON can give back
  };
  /// In the shape that it has in JSON.
  using Value = std::variant<bool, std::string, std::vector<std::string>, std::map<std::string, Ints>,
                             std::map<std::string, std::string>>;

  std::string name;
  Kind kind;
  std::string value_name;
  std::string help;
  std::function<void(const std::string& text)> set;  // throws Error for a bad value
  std::function<Value()> get;
  bool shapes_graph = false;        // it changes what `kiln opt` prints
  bool is_always_recorded = false;  // in an executable, even at its default
};
using OptionTable = std::vector<Option>;

/// Sets the options that a JSON object names.
void apply_json(const OptionTable& table, std::string_view json);

/// The options that differ from `defaults`, in the form that `apply_json` reads.
std::string to_json(const OptionTable& table, const OptionTable& defaults);

/// Splits NAME=VALUE at its last equals sign, or its first.
std::pair<std::string, std::string> split_assignment(const std::string& text, bool at_last = true);

}  // namespace kiln
