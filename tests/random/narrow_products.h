#pragma once

#include "kiln/random/sampler.h"

namespace kiln::random {

/// Products of blocks, of bytes and of bf16, and lookups in blocks, at awkward sizes and with free rows.
Sample make_narrow_products(uint64_t seed);
/// Rows that are rounded to i16 and to bytes, and products of i16, which only CPUs have.
Sample make_rounded_rows(uint64_t seed);

}  // namespace kiln::random
