// Dynamic storage allocation: offsets for blocks whose sizes and lifetimes are all known.
#pragma once

#include <functional>
#include <span>

#include "kiln/ir/shape/type.h"

namespace kiln {

struct Block {
  int64_t bytes;
  size_t first_step, last_step;
};

/// Here and below, `blocks` come in order of their first step. Tells of each start and end as time passes.
void sweep(std::span<const Block> blocks, const std::function<void(size_t block)>& start,
           const std::function<void(size_t block)>& end);

int64_t peak_bytes(std::span<const Block> blocks);

/// Offsets at which no two blocks that are live together overlap, with the top as low as it can find.
Ints pack_blocks(std::span<const Block> blocks);

}  // namespace kiln
