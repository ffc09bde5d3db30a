// Random networks, options and sizes that bring out slicing.
#pragma once

#include "kiln/compiler/options/options.h"
#include "kiln/random/sampler.h"
#include "kiln/schema/executable_generated.h"

namespace kiln::random {

/// Layers over a batch of images or of sequences, with a free "length" of at most `longest`: windows, changes
/// of resolution, skip connections, attention, and steps that need a whole image. Some are training steps.
Module make_layers(uint64_t seed, int64_t longest);

/// Its inputs, at about this length and this batch where it has a free one.
std::vector<Array> inputs_for_layers(const Module& module, int64_t length, int64_t batch);

/// A budget not far above the smallest that works.
CompileOptions draw_slicing_budget(const Module& module, uint64_t seed);

/// Lengths and batches at which the last trip of the file's first loop over slices is full, has one row, and
/// has three. Nothing if it has no such loop.
std::vector<std::pair<int64_t, int64_t>> sizes_around_a_slice(const fb::ExecutableT& description);

}  // namespace kiln::random
