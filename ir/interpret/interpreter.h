// The reference interpreter: slow and plain, the oracle for passes and kernels.
#pragma once

#include "kiln/ir/module.h"

namespace kiln {

/// Sees each node's results as they are made, and may put others of the same types in their place.
using Observer = std::function<void(const Node&, std::vector<Array>&)>;

/// Runs a graph whose symbols and variables are already in `environment`.
std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& inputs, Environment& environment,
                             const Observer& observer = {});

/// The values that the inputs give to the entry's symbols. Throws if they do not fit its signature.
SymbolValues bind_symbols(const Entry& entry, const std::vector<Array>& inputs);

/// Runs a module's entry points, keeping its variables from call to call.
class Interpreter {
 public:
  explicit Interpreter(const Module& module, int replicas = 1);
  Environment& environment() { return environment_; }
  std::vector<Array> run(const std::vector<Array>& inputs, size_t entry = 0, const Observer& observer = {});

 private:
  const Module& module_;
  int replicas_;
  Environment environment_;
};

/// Runs an entry point once in each of several replicas. The outputs and the observer are those of the first.
std::vector<Array> interpret_replicas(const Module& module, int replicas, const std::vector<Array>& inputs,
                                      size_t entry = 0, const Observer& observer = {});

}  // namespace kiln
