#pragma once

#include "kiln/capture/import_options.h"
#include "kiln/ir/module.h"

namespace kiln {

/// Reads what torch.export.save wrote. Weights stay views of the mapped file, and those that the model
/// overwrites become variables. docs/pytorch.md says how inputs, outputs and dimensions are named.
Module import_pt2(const std::string& path, const ImportOptions& options = {});

struct ImportedProgram {
  Module module;
  /// The inputs whose strides would change PyTorch's result, as when the model writes to what reshape gives.
  /// The module computes what PyTorch does if their axes lie in memory in this order, from the outermost and
  /// less those of size 1.
  std::map<std::string, Ints> memory_orders;
};
ImportedProgram import_program(const std::string& path, const ImportOptions& options = {});

/// Whether the importer has a row for an operator such as `aten.add.Tensor`.
bool has_torch_operator(const std::string& target, bool of_complex_tensors);

}  // namespace kiln
