// Passes that spread a module over devices and replicas. compiler/distribution/distribution.cpp puts them in
// order.
#pragma once

#include "kiln/ir/module.h"
#include "kiln/scheduler/order.h"

namespace kiln {

/// Throws an Error if replicas could disagree on which collectives run, or on their sizes. Gives for each
/// entry whether any one replica can run it alone.
std::vector<bool> check_replicas_agree(const Module& module, int replicas);

/// For a single replica, turns each collective into what it gives.
bool drop_collectives(Graph& graph);
bool drop_stage_marks(Graph& graph);
bool drop_checkpoints(Graph& graph);

/// Makes one node of collectives that are alike, and of lookups in one host embedding, up to a size.
bool merge_transfers(Graph& graph, int64_t byte_limit);

inline constexpr int most_stages = 256;

/// The stage of each node of a graph.
struct Staging {
  std::unordered_map<const Node*, int> stage_of;
  int count = 1;
  /// Whether a stage that needs the results of another's node runs it again.
  std::function<bool(const Node&, int stage)> repeats = [](const Node&, int) { return false; };
  /// If a tensor waits for a later stage in the spill file, how many may wait at once.
  std::function<std::optional<int64_t>(const Value&, int from, int to)> spills;
};

/// Puts each of some nodes in the first stage that its operands, the marks and `earliest` allow.
Staging stage_by_marks(const Graph& graph, const Order& order, const Staging& earliest = {});
/// Cuts a run of nodes into stages of near-equal cost, where little crosses. There are fewer if it cannot be
/// parted enough.
Staging stage_by_cost(const Order& order, int count);
/// Throws an Error if stages share what they cannot. If elements `overlap`, that includes all state.
void check_ties(const Order& order, const Staging& staging, bool overlap);

enum class Recomputation : uint8_t { off, automatic, then_backpropagate, interleaved };

struct TrainingStages {
  std::optional<int> cuts_into;  // the forward pass, unless it is marked
  Recomputation recomputation = Recomputation::off;
  bool overlap = true;
  std::function<int(int forward_stage)> device_of;
};
/// For a training step before fusion: its N forward stages, and then their backward stages, last first.
Staging stage_training(const Graph& graph, const TrainingStages& options);
/// The backward stage of a forward one, and the other way round.
inline int mirror_stage(int stage, int count) { return count - 1 - stage; }

/// An entry point as several. Wires are numbered as in the file: its inputs, and then each stage's outputs.
struct Stages {
  std::vector<Entry> entries;
  std::vector<std::vector<uint32_t>> inputs;  // the wires that each reads
  std::vector<uint32_t> outputs;
};
Stages split_stages(const Entry& entry, const Staging& staging);

/// What a graph, or one of its nodes, takes on one core.
double estimate_cycles(const Graph& graph);
double estimate_cycles(const Node& node);

}  // namespace kiln
