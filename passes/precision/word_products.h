// Matmuls and convolutions that multiply four bytes, two i16 or two bf16 at a time.
#pragma once

#include "kiln/ir/builder.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"

namespace kiln {

/// Whether the node is a matmul or convolution whose depth can be made whole words.
bool suits_words(const Node& node);

/// `product`, a matmul or convolution that suits words, of u8 and i8, of i16 or of bf16. It gives i32 or f32.
Value* word_product(const Builder& build, const Op& product, Value* input, Value* weights,
                    const Widen& of_input = {});

/// The same for a convolution of u8 and i8 whose result has the shape `result`. Where there are few channels,
/// as in an image, a word spans the taps of a row, so that hardly any of it is padding.
Value* convolve_words(const Builder& build, Conv conv, const Shape& result, Value* input, Value* weights,
                      const Widen& of_input);

/// Whether the node has the form that `word_product` gives, before or after packing.
bool is_word_product(const Node& node);

}  // namespace kiln
