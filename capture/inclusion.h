// A finished model as a part of another capture: to give it a loss, or to differentiate it.
#pragma once

#include "kiln/capture/capture.h"

namespace kiln {

/// Gives a capture the inputs of a model's first entry point, and the model's variables.
Tensors declare_inputs(Capture& capture, const Module& model);
void declare_variables(Capture& capture, const Module& model);

/// Records that entry point into the current capture, which must have its variables, and gives its outputs.
Tensors apply_model(const Module& model, const Tensors& inputs);
/// The same for any of its entry points.
Tensors apply_entry(const Entry& entry, const Tensors& inputs);

/// A copy for these arguments, whose late symbols cannot be mistaken for those of the current capture.
Graph fitted_to(const Graph& graph, const Tensors& arguments);

}  // namespace kiln
