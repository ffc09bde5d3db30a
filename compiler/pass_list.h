// Every pass, by the name that the command line knows it by.
#pragma once

#include "kiln/compiler/options/options.h"
#include "kiln/ir/graph.h"
#include "kiln/target/targets.h"

namespace kiln {

/// What a pass may consult beside its graph.
struct PassContext {
  const CompileOptions& options;
  const Targets& targets;
};

struct Pass {
  using Rewrite = std::function<bool(Graph&, const PassContext&)>;

  Pass(std::string_view name, bool (*plain)(Graph&));
  Pass(std::string_view name, Rewrite rewrite) : name(name), rewrite(std::move(rewrite)) {}
  /// One that carries out a plan for the whole module, so that only its planner can run it.
  explicit Pass(std::string_view name) : name(name) {}

  bool stands_alone() const { return rewrite != nullptr; }

  std::string_view name;
  Rewrite rewrite;
};

std::span<const Pass> all_passes();
/// Throws an Error that lists the names, unless one is this.
const Pass& find_pass(std::string_view name);

}  // namespace kiln
