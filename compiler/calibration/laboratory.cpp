#include "kiln/compiler/calibration/laboratory.h"

#include "kiln/compiler/compile.h"
#include "kiln/compiler/verify/cross_check.h"
#include "kiln/runtime/api/internal.h"

namespace kiln {

Laboratory::Laboratory(const Calibration& calibration, int replicas, Monitor& monitor)
    : calibration_(calibration),
      options_{.targets = {"host"}, .distribution = {.stages = 1, .replicas = replicas}},
      monitor_(monitor) {}

Samples Laboratory::samples() const {
  Samples all;
  for (const Sample& sample : calibration_.samples) all.push_back(&sample);
  return all;
}

runtime::Executable Laboratory::build(Module module) const {
  exec_format::Contents contents = compile(std::move(module), options_);
  runtime::LoadOptions loading = runtime::to_load_options({.custom_ops = calibration_.custom_ops});
  loading.target = contents.description.images.front()->target;
  return runtime::load_owned(exec_format::write_bytes(std::move(contents)), std::move(loading));
}

void Laboratory::run(const runtime::Executable& executable, const Samples& samples,
                     const std::function<void(size_t, Outputs)>& visit,
                     const std::optional<Array>& last_variable) const {
  runtime::Context context(executable);
  if (last_variable) context.set_variable(executable.variables().size() - 1, view_of(*last_variable));
  for (size_t number = 0; number < samples.size(); ++number) {
    Outputs outputs;
    try {
      context.select_entry(samples[number]->entry);
      outputs = run_once(context, samples[number]->inputs);
    } catch (const runtime::Error& error) {
      fail("calibration: the model fails on {}: {}", samples[number]->label, error.what());
    }
    visit(number, std::move(outputs));
  }
}

}  // namespace kiln
