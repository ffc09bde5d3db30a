#pragma once

#include "kiln/compiler/verify/conditioning.h"

namespace kiln {

/// Compiles an entry point again and again, to compare values within it with the interpreter's.
class Probe {
 public:
  Probe(const Module& module, size_t entry, const std::vector<Array>& inputs, CompileOptions options,
        const std::string& level, const Tolerances& tolerances);

  /// From now on the compiled code takes the interpreter's results for the ill-conditioned values, which this
  /// returns.
  const Values& bypass_ill_conditioned();
  /// The `relative_error` of each, from one compile.
  std::vector<double> errors_of(const Values& values) const;
  /// Bisects over the nodes that lead to a wrong one, until it has no operand that is wrong too.
  Difference first_difference(const Node* wrong, double error) const;

 private:
  const Graph& graph() const { return module_.entries[entry_].graph; }
  std::optional<double> excess_error_of(const Node* node) const;
  std::vector<const Node*> ancestors_of(const Node* last) const;

  const Module& module_;
  size_t entry_;
  const std::vector<Array>& inputs_;
  CompileOptions options_;
  std::string level_;
  const Tolerances& tolerances_;
  Trace trace_;
  std::unordered_map<const Node*, size_t> positions_;
  Values bypassed_;
};

}  // namespace kiln
