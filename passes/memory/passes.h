// Passes that trade time for memory. They come after fusion, on graphs whose nodes stand in the order in
// which they will run, and compiler/budget/plan_search.cpp decides how far each goes.
#pragma once

#include <set>
#include <unordered_set>

#include "kiln/ir/module.h"
#include "kiln/passes/memory/saving.h"
#include "kiln/scheduler/plan.h"

namespace kiln {

/// The graph with its nodes, and its bodies', in the plan's order.
Graph follow_order(const Graph& graph, const Plan& plan);

/// Keeps these variables in remote buffers.
void offload_variables(Module& module, const std::set<std::string>& names, Savings& savings);

struct Relief {
  int64_t ceiling = unbounded;  // for the bytes that are live in the arena
  bool may_recompute = true;
  bool may_spill = true;
  int64_t smallest_spill = 0;
  bool merges_buffers = true;  // tensors of one type take turns in one remote buffer
};
/// Drops tensors to compute them again, or spills them, where more than the ceiling is live or a checkpoint
/// says so. It repeats no effect but a read, and that only while it would give the same.
void relieve_pressure(Module& module, const Relief& relief, Savings& savings);

struct Streaming {
  int64_t smallest_weight = 0;
  int64_t slice_bytes = 0;  // a larger weight comes in slices, where its kernel allows
  std::unordered_set<Literal> resident;
};
/// Leaves weights in the file, and fetches each just before its kernel.
void stream_weights(Graph& graph, const Streaming& streaming, Savings& savings);

struct Tilesets {
  bool has_io_tiles = true;
  bool takes_all = false;  // or only the transfers that ask for them
  int64_t io_bytes = 0;    // the most that may be on its way at once
};
/// Puts transfers on the IO tiles. Loads start as early as their share of memory allows.
void place_tilesets(Graph& graph, const Tilesets& tilesets);

}  // namespace kiln
