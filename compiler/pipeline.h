// The order of the graph passes.
#pragma once

#include "kiln/compiler/pass_runner.h"

namespace kiln {

/// Folds, simplifies and merges until nothing changes.
void simplify(Module& module, const PassRunner& run);

/// The passes that come before precision is lowered. They leave each layer with its final weights.
void canonicalize(Module& module, const PassRunner& run = {});
/// The last of those names the products, if the options go by their names.
void identify_products(Module& module, const PassRunner& run);
/// Runs the pass of this name, and throws an Error if the options that ask for it have no effect.
bool lower_precision(Module& module, const PassRunner& run);
/// The passes from there on.
void form_kernels(Module& module, const PassRunner& run);

/// All of them, from a captured module to one of kernels.
void optimize(Module& module, const PassRunner& run = {});

}  // namespace kiln
