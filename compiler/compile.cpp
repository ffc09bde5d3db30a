#include "kiln/compiler/compile.h"

#include <cstdlib>
#include <future>
#include <utility>

#include "kiln/codegen/lower.h"
#include "kiln/compiler/distribution.h"
#include "kiln/compiler/memory_plan.h"
#include "kiln/compiler/pipeline.h"
#include "kiln/compiler/precision.h"
#include "kiln/runtime/internal.h"

namespace kiln {
namespace {

/// Rough shares of a compilation's time, for the progress bar.
constexpr double codegen_starts = 0.1, writing_starts = 0.6;

Distribution make_kernels(Module& module, const CompileOptions& options, bool spills_stashes,
                          Monitor& monitor) {
  monitor.progress("optimising", 0);
  verify(module);
  Distribution distribution(module, options, spills_stashes);
  if (options.check_numerics) run_pass(find_pass("check_numerics"), module, monitor);
  check_exemptions(module, options.precision);
  canonicalize(module, monitor);
  distribution.split_training(module);
  form_kernels(module, monitor, options.precision);
  const TimedPhase phase(monitor, "distribute");
  distribution.split(module);
  return distribution;
}

LoweredProgram lower_plan(const MemoryPlan& plan, const Distribution& distribution,
                          const CompileOptions& options, const std::vector<const Cpu*>& cpus) {
  LoweredProgram program =
      lower(plan.module, plan.plans, {cpus, options.memory.io_tiles, options.memory.budget.has_value()});
  program.contents.description.compiler_version = KILN_VERSION;
  program.contents.description.options = to_json(options);
  program.contents.compress = options.compress;
  distribution.describe(plan.module, program.contents.description);
  record_memory_plan(plan, options.memory, program.contents.description);
  return program;
}

exec_format::Contents with_code(LoweredProgram program, const std::vector<const Cpu*>& cpus,
                                Monitor& monitor) {
  for (const Cpu* cpu : cpus) monitor.before_codegen(program.kernels, *cpu);
  const TimedPhase phase(monitor, "codegen");
  std::vector<std::future<std::vector<CodeImage>>> images;
  images.reserve(cpus.size());
  for (const Cpu* cpu : cpus)
    images.push_back(std::async(std::launch::async, [&, cpu] { return link_code(program, *cpu); }));
  for (size_t i = 0; i < images.size(); ++i) {
    monitor.progress("generating code",
                     codegen_starts + (writing_starts - codegen_starts) * i / images.size());
    attach_code(program.contents, i, images[i].get());
  }
  return std::move(program.contents);
}

template <class Work>
auto timed(Monitor& monitor, std::string_view name, const Work& work) {
  const TimedPhase phase(monitor, name);
  return work();
}

void report_progress_of(exec_format::Contents& contents, uint64_t& written, Monitor& monitor) {
  uint64_t total = 1;
  for (const exec_format::SegmentSource& segment : contents.segments) total += segment.bytes;
  for (exec_format::SegmentSource& segment : contents.segments)
    segment.produce = [&, total, produce = std::move(segment.produce)](const exec_format::Append& append) {
      produce([&](std::span<const std::byte> bytes) {
        append(bytes);
        written += bytes.size();
        monitor.progress("packing weights", writing_starts + (1 - writing_starts) * written / total);
      });
    };
}

/// Without `given_cpus`, the options and the kernels decide which images there are.
exec_format::Contents compile_within_budget(Module module, const CompileOptions& options, bool spills_stashes,
                                            const std::optional<std::vector<const Cpu*>>& given_cpus,
                                            Monitor& monitor) {
  Module as_given = options.memory.budget ? clone(module) : Module();
  const Distribution distribution = make_kernels(module, options, spills_stashes, monitor);
  const std::vector<const Cpu*> cpus =
      given_cpus ? *given_cpus : resolve_targets(options.targets, dot_products_in(module));
  // A plan can only guess at the size of its code. If that tips it over the budget, the next leaves more
  // room.
  for (int64_t margin = 0;;) {
    MemoryPlan plan = timed(monitor, "schedule",
                            [&] { return plan_memory(module, distribution.roles(), options, cpus, margin); });
    exec_format::Contents contents =
        with_code(timed(monitor, "lower", [&] { return lower_plan(plan, distribution, options, cpus); }),
                  cpus, monitor);
    const std::optional<int64_t> budget = options.memory.budget;
    if (!budget) return contents;
    const int64_t guess = std::exchange(plan.footprint.program, program_bytes(contents, cpus));
    if (plan.footprint.total() <= *budget) {
      if (!options.memory.worker_limit) plan.footprint.add_workers_within(*budget);
      record_memory_plan(plan, options.memory, contents.description);
      return contents;
    }
    const bool has_more_to_spill =
        distribution.has_stashes() && !spills_stashes && options.memory.offload_activations != Switch::off;
    if (plan.is_leanest && has_more_to_spill)
      return compile_within_budget(std::move(as_given), options, true, cpus, monitor);
    if (plan.is_leanest) refuse_budget(plan, *budget);
    margin = 2 * (plan.footprint.program - guess);
  }
}

}  // namespace

exec_format::Contents compile(Module module, const CompileOptions& options,
                              const std::vector<const Cpu*>& cpus, Monitor& monitor) {
  return compile_within_budget(std::move(module), options, options.memory.offload_activations == Switch::on,
                               cpus, monitor);
}

void compile_to_file(Module module, const CompileOptions& options, const std::string& path,
                     Monitor& monitor) {
  exec_format::Contents contents = compile_within_budget(
      std::move(module), options, options.memory.offload_activations == Switch::on, std::nullopt, monitor);
  const TimedPhase phase(monitor, "write");
  uint64_t written = 0;
  report_progress_of(contents, written, monitor);
  exec_format::write_file(std::move(contents), path);
}

runtime::Executable compile_just_in_time(Module module, const CompileOptions& options,
                                         const runtime::CustomOps& custom_ops) {
  const char* forced = std::getenv("KILN_TARGET");
  const Cpu& cpu = *resolve_targets({forced && *forced ? forced : "host"}, all_dot_products).front();
  if (options.memory.budget || options.memory.offload_weights == Switch::on)
    fail(
        "a memory budget and offloaded weights need a file, and the JIT writes none; compile the model "
        "instead");
  const Distribution distribution =
      make_kernels(module, options, options.memory.offload_activations == Switch::on, Monitor::none());
  LoweredProgram program =
      lower_plan(plan_memory(module, distribution.roles(), options, {&cpu}), distribution, options, {&cpu});
  program.contents.compress = false;
  JitCode code = jit_compile(program.kernels, cpu);
  runtime::LoadOptions loading = runtime::to_load_options({.custom_ops = custom_ops});
  loading.kernels = std::move(code.kernels);
  loading.kernel_owner = std::move(code.owner);
  return runtime::load_owned(exec_format::write_bytes(std::move(program.contents)), std::move(loading));
}

}  // namespace kiln
