#include "compiled.h"

#include "kiln/compiler/compile.h"
#include "kiln/compiler/verify/cross_check.h"

namespace kiln {
namespace {

runtime::Executable load(Module module, const runtime::CustomOps& custom_ops, const CompileOptions& options) {
  runtime::LoadOptions loading = runtime::to_load_options({.custom_ops = custom_ops});
  loading.allocator = loader::guarded_allocator;
  return runtime::load_owned(
      exec_format::write_bytes(compile(std::move(module), options, Targets({"host"}).cpus({}))), loading);
}

}  // namespace

void end_entry(Capture& capture, const Tensors& inputs, const Tensors& outputs, const std::string& name) {
  std::vector<Output> named;
  for (const Tensor& output : outputs) named.push_back({default_output_name(named.size()), output});
  capture.end_entry({name, inputs, named});
}

Compiled::Compiled(Module module, const runtime::CustomOps& custom_ops, const CompileOptions& options)
    : executable(load(std::move(module), custom_ops, options)), context(executable) {}

std::vector<Numbers> Compiled::run(const std::vector<Array>& inputs) {
  std::vector<Numbers> outputs;
  for (const Array& output : run_once(context, inputs_ = inputs)) outputs.push_back(output.values<double>());
  return outputs;
}

int Compiled::count(fb::Action action) const {
  return std::count_if(entry().steps()->begin(), entry().steps()->end(),
                       [&](const fb::Step* step) { return step->action_type() == action; });
}

int64_t Compiled::count_runs(fb::Action action) {
  const std::vector<runtime::StepTime> times = run_timed(context);
  int64_t total = 0;
  for (size_t i = 0; i < times.size(); ++i)
    if (entry().steps()->Get(i)->action_type() == action) total += times[i].count;
  return total;
}

bool Compiled::has_kernel(std::string_view stem) const {
  const auto& names = *description(executable).kernel_names();
  return std::any_of(names.begin(), names.end(),
                     [&](const flatbuffers::String* name) { return name->string_view().starts_with(stem); });
}

}  // namespace kiln
