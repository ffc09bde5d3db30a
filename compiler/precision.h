// Applying the options that lower precision.
#pragma once

#include "kiln/compiler/precision_options.h"
#include "kiln/ir/module.h"
#include "kiln/target/cpu.h"

namespace kiln {

/// An error for an exemption that names no node of the module, or that has nothing to exempt from.
void check_exemptions(const Module& module, const PrecisionOptions& options);

/// Quantizes weights, and then rounds the products that are left. Says whether it changed anything.
bool lower_precision(Module& module, const PrecisionOptions& options);

/// Whether any node passes `test`, in any entry point, body or kernel.
bool has_node(const Module& module, const std::function<bool(const Node&)>& test);

/// Those that the kernels of an optimised module would gain from.
DotProducts dot_products_in(const Module& module);

}  // namespace kiln
