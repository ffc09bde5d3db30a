#pragma once

#include "kiln/capture/generation/cache.h"

namespace kiln::generation {

using Caches = std::map<std::string, Cache>;

/// Where a sequence stands.
struct Place {
  Dim slot, position;
  Dim source_length;
};

/// A traced `step` may hold only for some sizes. This is 0 for those, and positive for the others.
Dim misfit_of(const Entry& step, Dim count, const Place& place);

/// Records a decoder's `step` or `token` for some tokens, with its reads and writes of the caches. Gives the
/// logits.
Tensor record_step(const Entry& step, const Caches& caches, const Tensor& tokens, const Place& place);

}  // namespace kiln::generation
