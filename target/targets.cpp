#include "kiln/target/targets.h"

#include <algorithm>

#include "kiln/exec_format/shader_abi.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/os/cpu_features.h"
#include "kiln/support/concat.h"
#include "kiln/target/gpu_schedule.h"

namespace kiln {
namespace {

bool is_of_use_here(const Cpu& cpu, NarrowProducts used) {
  if (cpu.architecture != host_architecture) return false;
  const std::optional<NarrowProducts> served = cpu.is_only_for;
  return !served || (served->of_integers && used.of_integers) || (served->of_bf16 && used.of_bf16);
}

const Cpu& host_cpu(NarrowProducts used) {
  for (const Cpu& cpu : all_cpus())
    if (is_of_use_here(cpu, used) && std::ranges::all_of(cpu.features, host_has_feature)) return cpu;
  fail("this CPU is below every level that Kiln compiles for");
}

bool names_a_gpu(const std::string& name) {
  return name == exec_format::gpu_target || std::ranges::count(all_gpus(), name, &Gpu::name) > 0;
}

bool uses_matrices(const Module& kernels, const Gpu& gpu) {
  return has_node(kernels, [&](const Node& node) {
    if (!node.as<Fused>()) return false;
    return std::ranges::any_of(choose_schedule(KernelBody(*node.as<Fused>()->body), gpu).shaders,
                               [](const ShaderSchedule& shader) {
                                 return std::holds_alternative<MatrixProductShader>(shader.family);
                               });
  });
}

}  // namespace

Targets::Targets(const std::vector<std::string>& names) {
  if (names.empty()) fail("expected at least one target");
  for (const std::string& name : names) {
    if (std::ranges::count(known_names(), name) == 0)
      fail("unknown target '{}'; expected {}", name, comma_separated(known_names()));
    (names_a_gpu(name) ? gpu_names_ : names_).push_back(name);
  }
}

std::vector<std::string_view> Targets::known_names() {
  std::vector<std::string_view> names{"host", "portable"};
  for (const Cpu& cpu : all_cpus()) names.push_back(cpu.name);
  names.push_back(exec_format::gpu_target);
  for (const Gpu& gpu : all_gpus()) names.push_back(gpu.name);
  return names;
}

bool Targets::has_cpus() const { return !names_.empty() || !given_.empty(); }

bool Targets::has_gpus() const { return !gpu_names_.empty(); }

Targets Targets::only_cpus() const {
  Targets targets = *this;
  targets.gpu_names_.clear();
  return targets;
}

Targets Targets::only_gpus() const { return Targets(gpu_names_); }

std::vector<const Gpu*> Targets::gpus(const Module& kernels) const {
  const auto has_name = [&](std::string_view name) { return std::ranges::count(gpu_names_, name) > 0; };
  std::vector<const Gpu*> gpus;
  for (const Gpu& gpu : all_gpus())
    if (has_name(gpu.name) ||
        (has_name(exec_format::gpu_target) && (gpu.matrices.empty() || uses_matrices(kernels, gpu))))
      gpus.push_back(&gpu);
  return gpus;
}

std::vector<const Cpu*> Targets::cpus(NarrowProducts used) const {
  std::vector<const Cpu*> cpus = given_;
  for (const Cpu& cpu : all_cpus()) {
    const auto stands_for_it = [&](const std::string& name) {
      return name == "host"       ? &cpu == &host_cpu(used)
             : name == "portable" ? is_of_use_here(cpu, used)
                                  : name == cpu.name;
    };
    if (std::ranges::any_of(names_, stands_for_it)) cpus.push_back(&cpu);
  }
  return cpus;
}

NarrowProducts narrow_products_in(const Module& module) {
  const auto multiplies = [&](DType element) {
    return has_node(module, [&](const Node& node) {
      return node.as<Unpack>() && node.as<Unpack>()->in_words && node.operand(0)->dtype() == element;
    });
  };
  const bool rounds_rows_or_patches = has_node(module, [](const Node& node) {
    return node.as<UnpackRows>() || (node.as<Attention>() && node.as<Attention>()->in_i16) ||
           (node.as<WinogradProduct>() && is_integer(node.result()->dtype()));
  });
  return {.of_integers = rounds_rows_or_patches || multiplies(DType::i8) || multiplies(DType::i16),
          .of_bf16 = multiplies(DType::bf16)};
}

}  // namespace kiln
