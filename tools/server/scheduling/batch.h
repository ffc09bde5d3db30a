#pragma once

#include <memory>
#include <span>

#include "kiln/server/scheduling/inference.h"

namespace kiln::server {

/// One request, or several that can be joined.
using Batch = std::span<const std::shared_ptr<Inference>>;

/// Serves them with one run, and gives each its outcome. If that run fails, each half of the batch is tried
/// apart, and so on, until the request that is at fault has failed alone.
void run_batch(Batch batch, MeteredContext& context, MemoryLimit& memory);

}  // namespace kiln::server
