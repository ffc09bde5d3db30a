// The CPUs and GPUs that a compilation is for. They are resolved before any pass runs.
#pragma once

#include "kiln/ir/module.h"
#include "kiln/target/cpu.h"
#include "kiln/target/gpu.h"

namespace kiln {

/// The f32 lanes of the CPU that the cost model has in mind. They are AVX2's, in the middle of the levels.
inline constexpr int nominal_lanes = 8;

class Targets {
 public:
  /// Each name is a level, `host`, `portable` or `vulkan`. Throws an Error for any other.
  explicit Targets(const std::vector<std::string>& names = {"portable"});
  static std::vector<std::string_view> known_names();
  /// Exactly these, in this order.
  explicit Targets(std::vector<const Cpu*> cpus) : given_(std::move(cpus)) {}

  /// The levels that get an image, the best first. `host` and `portable` take in one that adds dot products
  /// only if those are `used`.
  std::vector<const Cpu*> cpus(NarrowProducts used = all_narrow_products) const;

  /// The GPU's levels that get an image, the best first. `vulkan` takes in those with matrices only if a
  /// product of the module could use them.
  std::vector<const Gpu*> gpus(const Module& kernels) const;

  bool has_cpus() const;
  bool has_gpus() const;
  /// A GPU has a program of its own, so the passes run once for each of these two.
  Targets only_cpus() const;
  Targets only_gpus() const;
  /// Those that choices for them all go by: the CPUs, if there are any.
  Targets leading() const { return has_cpus() ? only_cpus() : *this; }

  /// What the passes take a vector to hold. Images share one graph and its packed weights, so this is the
  /// same whichever levels are listed, and so are the bits that each level gives.
  int planned_lanes() const { return nominal_lanes; }

 private:
  std::vector<std::string> names_, gpu_names_;
  std::vector<const Cpu*> given_;
};

/// Those that a module's kernels would gain from.
NarrowProducts narrow_products_in(const Module& module);

}  // namespace kiln
