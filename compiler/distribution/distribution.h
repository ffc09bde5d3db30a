// Spreads a module over replicas and the stages of pipelines.
#pragma once

#include "kiln/compiler/distribution/role.h"
#include "kiln/compiler/pass_runner.h"
#include "kiln/ir/primitives/gradients.h"
#include "kiln/passes/distribution/passes.h"
#include "kiln/schema/executable_generated.h"

namespace kiln {

class Distribution {
 public:
  /// Before the other passes, this gives the module its number of replicas.
  Distribution(Module& module, const PassRunner& run, bool spills_stashes);

  /// These put its stages in the place of each entry point that has several. A training step is cut before
  /// fusion, which would join the gradients of neighbouring stages, and any other entry point after it.
  void split_training(Module& module, const PassRunner& run);
  void split(Module& module, const PassRunner& run);

  /// For the file to record. It comes before any entry point is cut.
  void find_batch_dimensions(const Module& module);

  bool has_stashes() const;
  /// Whether `split` will cut any entry point.
  bool has_stages_to_cut(const Module& module) const;

  /// For each of the entries that `split` leaves.
  const std::vector<Role>& roles() const { return roles_; }

  /// Gathers those entries, once they are lowered, into their pipelines.
  void describe(const Module& module, fb::ExecutableT& description) const;

 private:
  struct Pipeline {
    Entry whole;
    std::vector<std::vector<uint32_t>> inputs;
    std::vector<uint32_t> outputs;
    std::optional<TrainingLoss> training;

    int count() const { return static_cast<int>(inputs.size()); }
  };
  struct EntryPoint {
    std::optional<TrainingLoss> training;
    bool is_independent = false;
    std::shared_ptr<const Pipeline> pipeline;
    int batch_symbol = -1;
  };

  bool overlaps() const;
  Staging stage(const Graph& graph) const;
  Staging stage(const Graph& graph, const TrainingLoss& training) const;
  void expect_stage_count(int marked) const;
  void expect_round_fits(int64_t accumulate, int stages) const;
  bool replace_by_stages(Module& module, bool of_training);
  StageOptions options_of(int stage) const;
  StageOptions options_of(const Pipeline& pipeline, int stage) const;
  void add_roles(const Pipeline& pipeline, std::span<const Entry> stages);
  void expect_options_used(int most_stages) const;
  std::unique_ptr<fb::PipelineT> describe(const Pipeline& pipeline, size_t first, const Module& module,
                                          fb::ExecutableT& description) const;

  const DistributionOptions& options_;
  const OrderOptions order_;
  const bool has_budget_;
  const std::optional<int64_t> smallest_spilled_stash_;
  std::vector<EntryPoint> entry_points_;
  std::vector<Role> roles_;
};

}  // namespace kiln
