#include "kiln/compiler/pass_runner.h"

#include "kiln/passes/bodies.h"

namespace kiln {
namespace {

const CompileOptions& default_options() {
  static const CompileOptions options;
  return options;
}

}  // namespace

PassRunner::PassRunner() : PassRunner(default_options()) {}

PassRunner::PassRunner(const CompileOptions& options, Monitor& monitor)
    : PassRunner(options, Targets(options.targets), monitor) {}

PassRunner::PassRunner(const CompileOptions& options, Targets targets, Monitor& monitor)
    : options_(options), targets_(std::move(targets)), monitor_(monitor) {}

bool PassRunner::operator()(const Pass& pass, Module& module) const {
  if (!pass.stands_alone())
    fail(
        "the pass {} cannot run alone, since it carries out a plan; --dump-after shows it in a compile that "
        "makes one",
        pass.name);
  const PassContext context{options_, targets_};
  return run(pass, module, [&] {
    bool changed = false;
    for (Entry& entry : module.entries)
      changed |= apply_throughout(entry.graph, [&](Graph& graph) { return pass.rewrite(graph, context); });
    return changed;
  });
}

bool PassRunner::operator()(std::string_view pass, Module& module,
                            const std::function<bool()>& carry_out) const {
  return run(find_pass(pass), module, carry_out);
}

PassRunner PassRunner::for_trials() const {
  PassRunner runner = *this;
  runner.is_for_trials_ = true;
  return runner;
}

bool PassRunner::run(const Pass& pass, Module& module, const std::function<bool()>& change) const {
  if (is_for_trials_) return timed(monitor_, pass.name, change);
  const bool changed = timed(monitor_, pass.name, change);
  if (changed) timed(monitor_, "verify", [&] { verify(module); });
  monitor_.after_pass(pass.name, module);
  return changed;
}

}  // namespace kiln
