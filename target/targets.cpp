#include "kiln/target/targets.h"

#include <algorithm>

#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/os/cpu_features.h"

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

}  // namespace

Targets::Targets(std::vector<std::string> names) : names_(std::move(names)) {
  if (names_.empty()) fail("expected at least one target");
  for (const std::string& name : names_)
    if (name != "host" && name != "portable") find_cpu(name);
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
    return node.as<UnpackRows>() || (node.as<WinogradProduct>() && is_integer(node.result()->dtype()));
  });
  return {.of_integers = rounds_rows_or_patches || multiplies(DType::i8), .of_bf16 = multiplies(DType::bf16)};
}

}  // namespace kiln
