#pragma once

#include "kiln/compiler/options/option.h"
#include "kiln/scheduler/order.h"

namespace kiln {

/// `automatic` takes a measure as far as the budget needs it, and `on` as far as it saves memory.
enum class Switch : uint8_t { automatic, on, off };

/// docs/memory.md describes each.
struct MemoryOptions {
  OrderOptions order;
  std::optional<int64_t> budget;
  Switch offload_weights = Switch::automatic;
  Switch offload_variables = Switch::automatic;
  Switch offload_activations = Switch::automatic;
  Switch recompute = Switch::automatic;
  Switch slice = Switch::automatic;
  std::optional<int64_t> slice_memory;
  int64_t min_offload_size = 4096;
  bool merge_remote_buffers = true;
  int io_tiles = 1;
  std::optional<int64_t> io_memory;
  std::optional<int> worker_limit;

  bool allows(Switch measure) const { return measure == Switch::on || (budget && measure != Switch::off); }
  bool may_stream_weights() const { return allows(offload_weights); }
};

OptionTable option_table(MemoryOptions& options);

}  // namespace kiln
