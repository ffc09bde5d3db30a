// When each node runs and where each value lies. The scheduler only chooses; it changes no graph.
#pragma once

#include "kiln/ir/graph.h"
#include "kiln/scheduler/late_sizes.h"
#include "kiln/scheduler/order.h"

namespace kiln {

inline constexpr int64_t buffer_alignment = 64;
inline Dim aligned(Dim bytes) { return ceil_div(bytes, buffer_alignment) * buffer_alignment; }

struct Plan;

/// Memory that one value, its views and those that overwrite it in place have in turn; or a frame, which
/// is the arena of a control-flow node's bodies while that node runs.
struct Buffer {
  /// The pool has those whose size is late and has no useful bound. Each grows as it needs to.
  enum class Space : uint8_t { arena, pool, input, output, constant, variable };

  Space space = Space::arena;
  const Value* value = nullptr;  // the first that it holds; null in a frame
  size_t output = 0;             // which one, in the output space
  size_t slot = 0;               // which one, in the pool
  std::string variable;          // which one, in the variable space
  size_t first_step = 0;         // positions in the plan's order; one past the end is the graph's return
  size_t last_step = 0;
  /// It starts where the highest of these ends, so offsets follow from each call's dimensions. They are its
  /// neighbours alone: it also lies above whatever they do.
  std::vector<size_t> lies_above;
  std::optional<Dim> bound;  // in the arena: its size, or the most that a late one can be
  std::vector<std::shared_ptr<const Plan>> bodies;  // in a frame

  bool is_frame() const { return value == nullptr; }
  Dim bytes() const { return value->type().bytes(); }
  /// What a value's buffer takes of the arena.
  Dim room() const { return bound.value_or(bytes()); }
};

struct Plan {
  Order order;
  /// In a loop's body, this many inputs share their memory with the outputs, and may be overwritten.
  size_t carried = 0;
  std::vector<Buffer> buffers;
  std::unordered_map<const Value*, size_t> buffer_of;
  std::unordered_map<const Node*, size_t> frame_of;
  /// Where an output waits, if it lies in the memory of another that is about to be written.
  std::map<size_t, size_t> staging_of;
  std::vector<size_t> arena;  // its buffers, each after those that it lies above
  size_t pool_slots = 0;
  /// In an entry: the position from which writes to state are no longer preserved. See commit.h.
  std::optional<size_t> commit;
};

/// Plans an entry's graph of kernels, reshapes, constants, control flow and nodes with effects.
Plan plan_graph(const Graph& graph, const OrderOptions& options = {});
/// The same for a graph whose nodes, and its bodies', all run in the order in which they stand.
Plan plan_as_written(const Graph& graph);
/// Gives each value of the ordered graph its buffer, and each control-flow node a frame with no bodies yet.
void assign_buffers(const Graph& graph, Plan& plan, const LateSizes& late = {});
/// Arranges the buffers of the arena so that those which are live together do not overlap.
void place_buffers(Plan& plan);

/// The number that a size stands for.
using Measure = std::function<int64_t(Dim)>;
int64_t bytes_in_arena(const Buffer& buffer, const Measure& measure);
int64_t arena_bytes(const Plan& plan, const Measure& measure);
/// The most that is live at once, which no placement can get below.
int64_t peak_live_bytes(const Plan& plan, const Measure& measure);
/// Each buffer's offset in the arena for the given dimensions.
Ints arena_offsets(const Plan& plan, const SymbolValues& symbols);

/// Throws unless the order respects data flow and effects, and no value is overwritten while it is live.
void check_plan(const Graph& graph, const Plan& plan);

}  // namespace kiln
