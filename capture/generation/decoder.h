// A language model, from whatever source, first becomes a *decoder*: a module that says what happens to one
// sequence, and knows nothing of where its cache lies. docs/generation.md describes what is made of that.
//
//   step(tokens: i64[n], mask: i64[length], caches...) -> (logits: f32[vocabulary], caches...)
//   token: the same for one token, if that takes another way. Then `step` may be missing, or have checks
//     that only some counts pass. Other counts are read a token at a time.
//   encode(inputs...) -> (caches...), if the model has an encoder.
//
// `length` counts the new tokens too, `mask` is all ones, and the logits are those that follow the last
// token. Inputs and outputs of one name are one cache, which is of one of three kinds:
//
//   - It has a row for each token. The output is the `n` new rows, and the input is [..., length, width],
//     with those rows in their place.
//   - `encode` gives it, as [..., rows, width].
//   - It is recurrent state of a fixed shape, which starts as zeros. The output replaces the input.
#pragma once

#include "kiln/capture/import_options.h"
#include "kiln/ir/module.h"

namespace kiln::generation {

/// The tokens that a slot of the cache holds, given the most that the model can take.
int64_t context_for(const ImportOptions& options, int64_t longest);

/// The model that applications call: `prefill`, `decode`, `sample` and the rest.
Module with_entry_points(const Module& decoder, const ImportOptions& options);

/// The decoder of a model that takes `past_key_values.*` and gives `present.*`, as ONNX files do.
Module decoder_with_past(const Module& model);

}  // namespace kiln::generation
