// For a part of a model whose gradient its framework computes in a way that the importer cannot see.
#pragma once

#include "kiln/capture/tensor.h"
#include "kiln/ir/graph.h"

namespace kiln::autodiff {

/// `results`, which follow from `arguments`. A gradient that has to pass from one to the other is an error
/// with this reason. Inference, and training that needs no such gradient, are not affected.
Tensors with_unknown_gradient(const Tensors& results, const Tensors& arguments, const std::string& reason);

/// Throws that error if `rule` is the body of such a mark.
void expect_known_gradient(const Graph& rule);

}  // namespace kiln::autodiff
