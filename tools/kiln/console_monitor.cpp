#include "kiln/tools/kiln/console_monitor.h"

#include <algorithm>

#include "kiln/ir/text.h"
#include "kiln/os/output_file.h"
#include "kiln/support/default_size.h"
#include "kiln/target/cost_model.h"
#include "kiln/tools/report/printing.h"

namespace kiln::tools {
namespace {

void print_schedules(const Kernels& kernels, const Cpu& cpu) {
  Table table("<<<<");
  table.add({"kernel", "family", "work items", "scratch bytes"});
  for (const auto& [name, body, schedule] : kernels)
    table.add({name, std::string(schedule.family_name()), to_string(schedule.items),
               to_string(schedule.scratch_bytes)});
  table.print(fmt::format("Schedules for {}", cpu.name));
}

void print_schedules(const Shaders& shaders, const Gpu& gpu) {
  Table table("<<>>>");
  table.add({"kernel", "family", "invocations", "workgroups", "scratch bytes"});
  for (const NamedShader& shader : shaders) {
    const ShaderSchedule& schedule = shader.schedule();
    int64_t workgroups = 0;
    for (const Dim of_round : schedule.workgroups) workgroups += typical_value(of_round);
    table.add({shader.name, std::string(schedule.family_name()), std::to_string(schedule.invocations),
               std::to_string(workgroups), std::to_string(typical_value(shader.kernel->scratch_bytes))});
  }
  table.print(fmt::format("Schedules for {}, with each free dimension as near to {} as it can be", gpu.name,
                          default_symbol_value));
}

}  // namespace

ConsoleMonitor::ConsoleMonitor(Diagnostics diagnostics) : diagnostics_(std::move(diagnostics)) {}

void ConsoleMonitor::timed(std::string_view phase, std::chrono::duration<double> time) {
  auto total =
      std::ranges::find(seconds_, phase, [](const auto& entry) { return std::string_view(entry.first); });
  if (total == seconds_.end()) total = seconds_.emplace(total, phase, 0);
  total->second += time.count();
}

void ConsoleMonitor::after_pass(std::string_view pass, const Module& module) {
  if (std::ranges::count(diagnostics_.dump_after, pass) == 0) return;
  bar_.clear();
  fmt::print("// after {}\n{}", pass, to_text(module, {.large_constants = false}));
}

void ConsoleMonitor::before_codegen(const Kernels& kernels, const Cpu& cpu) {
  if (diagnostics_.dumps_schedules) {
    bar_.clear();
    print_schedules(kernels, cpu);
  }
  if (!diagnostics_.llvm_file.empty())
    llvm_ += fmt::format("; {}\n{}", cpu.name, print_llvm_ir(kernels, cpu));
  if (!diagnostics_.assembly_file.empty())
    assembly_ += fmt::format("# {}\n{}", cpu.name, print_assembly(kernels, cpu));
}

void ConsoleMonitor::before_shaders(const Shaders& shaders, const Gpu& gpu) {
  if (diagnostics_.dumps_schedules) {
    bar_.clear();
    print_schedules(shaders, gpu);
  }
  if (!gpu.matrices.empty()) return;
  if (!diagnostics_.glsl_file.empty()) glsl_ = print_shaders(shaders, ShaderLanguage::glsl);
  if (!diagnostics_.metal_file.empty()) metal_ = print_shaders(shaders, ShaderLanguage::metal);
}

void ConsoleMonitor::finish() {
  bar_.clear();
  if (!diagnostics_.glsl_file.empty()) write_text(diagnostics_.glsl_file, glsl_);
  if (!diagnostics_.metal_file.empty()) write_text(diagnostics_.metal_file, metal_);
  if (!diagnostics_.llvm_file.empty()) write_text(diagnostics_.llvm_file, llvm_);
  if (!diagnostics_.assembly_file.empty()) write_text(diagnostics_.assembly_file, assembly_);
  for (const std::string& pass : diagnostics_.dump_after)
    if (std::ranges::count(seconds_, pass, &decltype(seconds_)::value_type::first) == 0)
      fmt::print(stderr, "{} did not run, since neither the model nor the options need it\n", pass);
  if (!diagnostics_.time_passes) return;
  for (const auto& [phase, seconds] : seconds_) fmt::print(stderr, "{:10.1f} ms  {}\n", 1e3 * seconds, phase);
}

}  // namespace kiln::tools
