// Rewrites that put products on narrow numbers.
#pragma once

#include "kiln/ir/graph.h"
#include "kiln/target/targets.h"

namespace kiln {

/// Pools bytes as they are, and drops each quantisation that only undoes a dequantisation.
bool keep_bytes_narrow(Graph& graph);
/// Turns products of dequantized bytes into products of the bytes themselves, and each other `widen` into a
/// cast.
bool use_integer_products(Graph& graph);
/// Rewrites 3x3 convolutions of bytes as exact transforms around a product of i16, where that is faster.
bool use_integer_winograd(Graph& graph, const Targets& targets);
/// Divides the constant scales and biases of a quantised layer by its output's scale, instead of each
/// element.
bool fold_output_scales(Graph& graph);
/// Replaces a costly function from bytes to bytes by its table.
bool tabulate_bytes(Graph& graph);
/// Has the kernel that makes a tensor find its range too, where that is needed to quantize it.
bool track_ranges(Graph& graph);
/// Gives a product of halves, whose weights are packed, its rows as f32, unless a target multiplies them as
/// they are.
bool widen_half_rows(Graph& graph, const Targets& targets);
/// Gives products and lookups the blocks behind a `dequantize`, so that its result is never stored.
bool keep_blocks_packed(Graph& graph);

}  // namespace kiln
