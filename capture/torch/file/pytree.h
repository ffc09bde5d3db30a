// A pytree is PyTorch's nest of tuples, lists and dicts. The graph takes and gives only its leaves.
#pragma once

#include "kiln/capture/torch/file/json.h"
#include "kiln/capture/torch/file/program.h"

namespace kiln::torch {

/// For each leaf of a graph module's results, the keys on the way to it, or nothing if there are none.
std::vector<std::string> result_names(const Json& module);

/// For each leaf of its inputs.
std::vector<InputPath> input_paths(const Json& module);

}  // namespace kiln::torch
