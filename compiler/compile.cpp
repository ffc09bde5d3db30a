#include "kiln/compiler/compile.h"

#include <cstdlib>
#include <utility>

#include "kiln/compiler/budget/choices.h"
#include "kiln/compiler/budget/memory_report.h"
#include "kiln/compiler/budget/program_size.h"
#include "kiln/compiler/calibration/calibration.h"
#include "kiln/compiler/code_images.h"
#include "kiln/compiler/gpu_limits.h"
#include "kiln/runtime/api/internal.h"

namespace kiln {
namespace {

/// Rough shares of a compilation's time, for the progress bar.
constexpr double codegen_starts = 0.1, writing_starts = 0.6;

Program with_kernels(Program canonical, const MemoryChoices& choices, const PassRunner& run) {
  if (const auto& sliced = choices.sliced)
    run("slice_activations", canonical.module, [&] {
      canonical.module = clone(sliced->module);
      canonical.savings = sliced->savings;
      return true;
    });
  else if (choices.slicing)
    slice_program(canonical, *choices.slicing, run);
  make_kernels(canonical, run);
  return canonical;
}

LoweredProgram lower_plan(const MemoryPlan& plan, const Distribution& distribution, ScheduleTable& schedules,
                          const PassRunner& run) {
  const TimedPhase phase(run.monitor(), "lower");
  const CompileOptions& options = run.options();
  // A GPU would otherwise hold each variable twice.
  const bool keeps_initial_values_remote = options.memory.budget || run.targets().has_gpus();
  LoweredProgram program =
      lower(plan.module, plan.plans, schedules, {options.memory.io_tiles, keeps_initial_values_remote});
  program.contents.description.compiler_version = KILN_VERSION;
  program.contents.description.options = to_json(options);
  program.contents.compress = options.compress;
  distribution.describe(plan.module, program.contents.description);
  record_memory_plan(plan, options.memory, program.contents.description);
  return program;
}

bool always_spills_stashes(const CompileOptions& options) {
  return options.memory.offload_activations == Switch::on;
}

void report_progress_of(exec_format::Contents& contents, uint64_t& written, Monitor& monitor) {
  uint64_t total = 1;
  std::vector<exec_format::SegmentSource*> segments;
  for (auto* of_program : {&contents.segments, &contents.gpu_segments})
    for (exec_format::SegmentSource& segment : *of_program) total += segments.emplace_back(&segment)->bytes;
  for (exec_format::SegmentSource* segment : segments)
    segment->produce = [&, total, produce = std::move(segment->produce)](const exec_format::Append& append) {
      produce([&](std::span<const std::byte> bytes) {
        append(bytes);
        written += bytes.size();
        monitor.progress("packing weights", writing_starts + (1 - writing_starts) * written / total);
      });
    };
}

exec_format::Contents compile_within_budget(Module module, const PassRunner& run, bool spills_stashes) {
  const CompileOptions& options = run.options();
  Module as_given = options.memory.budget ? clone(module) : Module();
  const Program canonical = canonical_program(std::move(module), run, spills_stashes);
  const bool is_for_gpu = run.targets().has_gpus();
  const auto report_codegen = [&](double done) {
    run.monitor().progress("generating code", codegen_starts + (writing_starts - codegen_starts) * done);
  };
  // A plan can only guess at the size of its code. If that tips it over the budget, the next leaves more
  // room.
  for (int64_t margin = 0;;) {
    const MemoryChoices choices = choose_measures(canonical, run, margin);
    const Program program = with_kernels(canonical.copy(), choices, run);
    const Distribution& distribution = program.distribution;
    if (is_for_gpu) expect_gpu_can_run(program.module, /*checks_sizes=*/!options.memory.may_stream_weights());
    ScheduleTable schedules = schedules_for(program.module, run.targets());
    MemoryPlan plan = plan_memory(program, schedules, run, choices.measures);
    if (is_for_gpu) expect_gpu_can_run(plan.module, /*checks_sizes=*/true);
    exec_format::Contents contents =
        with_code(lower_plan(plan, distribution, schedules, run), schedules, run.monitor(), report_codegen);
    const std::optional<int64_t> budget = options.memory.budget;
    if (!budget) return contents;
    const int64_t guess = std::exchange(plan.footprint.program, program_bytes(contents, schedules));
    if (plan.footprint.total() <= *budget) {
      if (!options.memory.worker_limit) plan.footprint.add_workers_within(*budget);
      record_memory_plan(plan, options.memory, contents.description);
      return contents;
    }
    const bool has_more_to_spill =
        distribution.has_stashes() && !spills_stashes && options.memory.offload_activations != Switch::off;
    if (plan.measures.are_leanest && has_more_to_spill)
      return compile_within_budget(std::move(as_given), run, /*spills_stashes=*/true);
    if (plan.measures.are_leanest) refuse_budget(plan, *budget);
    margin = 2 * (plan.footprint.program - guess);
  }
}

}  // namespace

exec_format::Contents compile(Module module, const CompileOptions& given, Monitor& monitor) {
  const Targets targets(given.targets);
  const CompileOptions options = calibrated(module, given, targets, monitor);
  const auto compile_for = [&](Module own, const Targets& some) {
    return compile_within_budget(std::move(own), PassRunner(options, some, monitor),
                                 always_spills_stashes(options));
  };
  if (!targets.has_cpus() && options.memory.worker_limit)
    fail("--worker-limit has no effect without a CPU among the targets");
  if (!targets.has_cpus() || !targets.has_gpus()) return compile_for(std::move(module), targets);
  exec_format::Contents for_gpus = compile_for(clone(module), targets.only_gpus());
  exec_format::Contents contents = compile_for(std::move(module), targets.only_cpus());
  contents.description.gpu_program = std::make_unique<fb::ExecutableT>(std::move(for_gpus.description));
  contents.gpu_segments = std::move(for_gpus.segments);
  return contents;
}

exec_format::Contents compile(Module module, const CompileOptions& given, const std::vector<const Cpu*>& cpus,
                              Monitor& monitor) {
  const CompileOptions options = calibrated(module, given, Targets(cpus), monitor);
  return compile_within_budget(std::move(module), PassRunner(options, Targets(cpus), monitor),
                               always_spills_stashes(options));
}

void compile_to_file(Module module, const CompileOptions& options, const std::string& path,
                     Monitor& monitor) {
  exec_format::Contents contents = compile(std::move(module), options, monitor);
  const TimedPhase phase(monitor, "write");
  uint64_t written = 0;
  report_progress_of(contents, written, monitor);
  exec_format::write_file(std::move(contents), path);
}

runtime::Executable compile_just_in_time(Module module, const CompileOptions& given,
                                         const runtime::CustomOps& custom_ops) {
  const char* forced = std::getenv("KILN_TARGET");
  const Targets targets({std::string(forced && *forced ? forced : "host")});
  const CompileOptions options = calibrated(module, given, targets);
  const PassRunner run(options, targets, Monitor::none());
  if (options.memory.budget || options.memory.offload_weights == Switch::on)
    fail(
        "a memory budget and offloaded weights need a file, and the JIT writes none; compile the model "
        "instead");
  runtime::LoadOptions loading = runtime::to_load_options({.custom_ops = custom_ops});
  // The driver is a GPU's JIT, and takes the same shaders as from a file.
  if (run.targets().has_gpus())
    return runtime::load_owned(exec_format::write_bytes(compile_within_budget(
                                   std::move(module), run, always_spills_stashes(options))),
                               std::move(loading));
  const Cpu& cpu = *run.targets().cpus().front();
  Program canonical = canonical_program(std::move(module), run, always_spills_stashes(options));
  const MemoryChoices choices = choose_measures(canonical, run);
  const Program kernels = with_kernels(std::move(canonical), choices, run);
  ScheduleTable schedules({&cpu});
  LoweredProgram program =
      lower_plan(plan_memory(kernels, schedules, run), kernels.distribution, schedules, run);
  program.contents.compress = false;
  JitCode code = jit_compile(kernels_of(program, 0), cpu);
  loading.kernels = std::move(code.kernels);
  loading.kernel_owner = std::move(code.owner);
  return runtime::load_owned(exec_format::write_bytes(std::move(program.contents)), std::move(loading));
}

}  // namespace kiln
