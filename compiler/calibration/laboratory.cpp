#include "kiln/compiler/calibration/laboratory.h"

#include <algorithm>

#include "kiln/compiler/compile.h"
#include "kiln/compiler/verify/cross_check.h"
#include "kiln/runtime/api/internal.h"

namespace kiln {

Laboratory::Laboratory(const CompileOptions& options, Monitor& monitor)
    : calibration_(*options.precision.calibration),
      options_{.targets = {"host"}, .distribution = {.stages = 1, .replicas = options.distribution.replicas}},
      monitor_(monitor) {
  constexpr int64_t fewest_to_hold_out = 6;
  std::map<size_t, int> seen;
  for (const Sample& sample : calibration_.samples) {
    samples_.push_back(&sample);
    const bool has_enough =
        std::ranges::count(calibration_.samples, sample.entry, &Sample::entry) >= fewest_to_hold_out;
    if (options.precision.max_error && has_enough && ++seen[sample.entry] % 3 == 0) held_out_.insert(&sample);
  }
}

runtime::Executable Laboratory::build(Module module) const {
  exec_format::Contents contents = compile(std::move(module), options_);
  runtime::LoadOptions loading = runtime::to_load_options({.custom_ops = calibration_.custom_ops});
  loading.target = contents.description.images.front()->target;
  return runtime::load_owned(exec_format::write_bytes(std::move(contents)), std::move(loading));
}

void Laboratory::run(const runtime::Executable& executable, const Samples& samples,
                     const std::function<void(const Sample*, Outputs)>& visit,
                     const std::optional<Array>& last_variable) const {
  runtime::Context context(executable);
  if (last_variable) context.set_variable(executable.variables().size() - 1, view_of(*last_variable));
  for (const Sample* sample : samples) {
    Outputs outputs;
    try {
      context.select_entry(sample->entry);
      outputs = run_once(context, sample->inputs);
    } catch (const runtime::Error& error) {
      fail("calibration: the model fails on {}: {}", sample->label, error.what());
    }
    visit(sample, std::move(outputs));
  }
}

}  // namespace kiln
