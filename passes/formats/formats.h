// Products in narrower numbers than the model asks for. These rules change results by more than rounding, and
// so run only on request. Each gives what replaces the node, or null if the format does not suit it.
#pragma once

#include "kiln/ir/builder.h"
#include "kiln/passes/formats/channels.h"
#include "kiln/target/targets.h"

namespace kiln {

/// A matmul, a convolution or an attention of floats no wider than f32.
bool is_float_product(const Node& node);
/// The second operand of a matmul or convolution, if that is one constant matrix or filter.
std::optional<Literal> weights_of(const Node& product);
/// Whether it is a matmul, or a convolution that is one of the pixels that it visits.
bool has_plain_rows(const Node& product);

/// Rounds both operands of a matmul or convolution. Sums stay f32.
Value* in_bf16(const Builder& build, const Node& product);
/// Gives each row and each column a scale by its length. A GPU has nothing to multiply i16 with, so there
/// only the weights are rounded.
Value* in_i16(const Builder& build, const Node& product, const Targets& targets);
/// Whether `in_int8` takes the product, given finite weights and channels that suit it.
bool suits_int8(const Node& product);
/// Moves the channels' scales into the weights, and gives each column of those a scale.
Value* in_int8(const Builder& build, const Node& product, const Channels& channels, const Targets& targets);
/// Stores the weights of a product, or a large table, in blocks. Their rounding spares the channels with
/// large scales, if `channels` is not null.
Value* in_blocks(const Builder& build, const Node& node, DType format, const Channels* channels);

}  // namespace kiln
