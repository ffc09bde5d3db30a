// Applying the options that lower precision.
#pragma once

#include "kiln/compiler/options/precision.h"
#include "kiln/ir/module.h"

namespace kiln {

/// An error for an exemption that names no node of the module, or that has nothing to exempt from.
void check_exemptions(const Module& module, const PrecisionOptions& options);

/// Quantizes weights, and then rounds the products that are left. Says whether it changed anything.
bool lower_precision(Graph& graph, const PrecisionOptions& options);

}  // namespace kiln
