#pragma once

#include "kiln/compiler/monitor.h"
#include "kiln/compiler/progress_bar.h"

namespace kiln::tools {

struct Diagnostics {
  bool time_passes = false;
  std::vector<std::string> dump_after;
  bool dumps_schedules = false;
  std::string llvm_file;
  std::string assembly_file;
  std::string glsl_file;
  std::string metal_file;

  std::vector<std::string> files() const { return {llvm_file, assembly_file, glsl_file, metal_file}; }

  bool any() const {
    return time_passes || !dump_after.empty() || dumps_schedules || files() != Diagnostics().files();
  }
};

/// Draws a progress bar if standard error is a terminal, and gives the diagnostics that were asked for.
class ConsoleMonitor : public Monitor {
 public:
  explicit ConsoleMonitor(Diagnostics diagnostics);

  void progress(std::string_view activity, double fraction) override { bar_.show(activity, fraction); }
  void timed(std::string_view phase, std::chrono::duration<double> time) override;
  void after_pass(std::string_view pass, const Module& module) override;
  void before_codegen(const Kernels& kernels, const Cpu& cpu) override;
  void before_shaders(const Shaders& shaders, const Gpu& gpu) override;

  /// After a compilation that succeeded.
  void finish();

 private:
  Diagnostics diagnostics_;
  ProgressBar bar_;
  std::vector<std::pair<std::string, double>> seconds_;
  std::string llvm_, assembly_, glsl_, metal_;
};

}  // namespace kiln::tools
