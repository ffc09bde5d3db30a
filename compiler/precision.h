// Applying the options that lower precision.
#pragma once

#include "kiln/compiler/options/precision.h"
#include "kiln/ir/builder.h"
#include "kiln/target/targets.h"

namespace kiln {

/// An error for an exemption that names no node of the module, or that has nothing to exempt from.
void check_exemptions(const Module& module, const PrecisionOptions& options);
bool is_exempt(const Node& node, const PrecisionOptions& options);

/// Gives each product of floats a source that no other has, by which options can name it. That is its own,
/// after the entry point's name unless that is "main", and with " #2" and so on where it repeats.
bool name_products(Module& module, const PrecisionOptions& options);
/// An error if the options name a product that the module lacks.
void check_product_names(const Module& module, const PrecisionOptions& options);

/// What replaces the node; null if the format does not suit it. Only int8 and blocks use `channels`.
Value* in_format(const Builder& build, const Node& node, DType format, const Channels* channels,
                 const Targets& targets);

/// Gives each product the format that is named for it, or else blocks, or else the precision. Says whether it
/// changed anything.
bool lower_precision(Graph& graph, const PrecisionOptions& options, const Targets& targets);

}  // namespace kiln
