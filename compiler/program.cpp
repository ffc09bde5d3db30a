#include "kiln/compiler/program.h"

#include "kiln/compiler/load_model.h"
#include "kiln/compiler/pipeline.h"
#include "kiln/compiler/precision.h"

namespace kiln {

Program canonical_program(Module module, const PassRunner& run, bool spills_stashes) {
  run.monitor().progress("optimising", 0);
  timed(run.monitor(), "verify", [&] { verify(module); });
  expect_applied(module, import_options(run.options()));
  Distribution distribution(module, run, spills_stashes);
  if (run.options().check_numerics) run("check_numerics", module);
  check_exemptions(module, run.options().precision);
  canonicalize(module, run);
  check_product_names(module, run.options().precision);
  distribution.find_batch_dimensions(module);
  distribution.split_training(module, run);
  return {std::move(module), std::move(distribution)};
}

bool slice_program(Program& program, const Slicing& slicing, const PassRunner& run) {
  Module& module = program.module;
  if (!run("slice_activations", module, [&] { return slice_activations(module, slicing, program.savings); }))
    return false;
  simplify(module, run);
  return true;
}

void make_kernels(Program& program, const PassRunner& run) {
  form_kernels(program.module, run);
  program.distribution.split(program.module, run);
}

ScheduleTable schedules_for(const Module& kernels, const Targets& targets) {
  return targets.has_gpus() ? ScheduleTable(targets.gpus(kernels))
                            : ScheduleTable(targets.cpus(narrow_products_in(kernels)));
}

}  // namespace kiln
