#include "kiln/target/targets.h"

#include <algorithm>

#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/os/cpu_features.h"

namespace kiln {
namespace {

bool is_of_use_here(const Cpu& cpu, DotProducts used) {
  if (cpu.architecture != host_architecture) return false;
  const DotProducts offered = cpu.dot_products();
  return offered.of_bf16 ? used.of_bf16 : !offered.of_integers || used.of_integers;
}

const Cpu& host_cpu(DotProducts used) {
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

std::vector<const Cpu*> Targets::cpus(DotProducts used) const {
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

DotProducts dot_products_in(const Module& module) {
  const auto widens_bf16 = [](const Node& node) {
    return node.as<Widen>() && node.operand(0)->dtype() == DType::bf16;
  };
  const auto widens_integers = [&](const Node& node) {
    return node.as<UnpackRows>() || (node.as<Widen>() && !widens_bf16(node));
  };
  return {.of_integers = has_node(module, widens_integers), .of_bf16 = has_node(module, widens_bf16)};
}

}  // namespace kiln
