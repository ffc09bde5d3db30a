#include "kiln/target/cpu.h"

#include <algorithm>

namespace kiln {

int Cpu::lanes(DType dtype) const { return vector_bytes / std::max<int>(size_of(dtype), 4); }

DotProducts Cpu::dot_products() const {
  const auto has = [&](std::string_view feature) { return std::ranges::count(features, feature) > 0; };
  return {.of_integers = has("avx512vnni"), .of_bf16 = has("avx512bf16")};
}

std::span<const Cpu> all_cpus() {
  using Features = std::vector<std::string>;
  static const Features v2{"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"};
  static const Features v3 = joined(v2, {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"});
  static const Features v4 = joined(v3, {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"});
  static const Features vnni = joined(v4, {"avx512vnni"});
  static const Features dot = joined(vnni, {"avx512bf16"});
  static const std::vector<Cpu> cpus{
      {"x86-64-v4-dot", "x86_64", "x86-64-v4", dot, 64, 32, true, true, 32 << 10, 1024 << 10},
      {"x86-64-v4-vnni", "x86_64", "x86-64-v4", vnni, 64, 32, true, true, 32 << 10, 1024 << 10},
      {"x86-64-v4", "x86_64", "x86-64-v4", v4, 64, 32, true, true, 32 << 10, 1024 << 10},
      {"x86-64-v3", "x86_64", "x86-64-v3", v3, 32, 16, true, true, 32 << 10, 512 << 10},
      {"x86-64-v2", "x86_64", "x86-64-v2", v2, 16, 16, false, false, 32 << 10, 256 << 10},
      {"aarch64", "aarch64", "generic", {"neon"}, 16, 32, true, true, 64 << 10, 1024 << 10},
  };
  return cpus;
}

const Cpu& find_cpu(std::string_view name) {
  std::string known;
  for (const Cpu& cpu : all_cpus()) {
    if (cpu.name == name) return cpu;
    known += fmt::format(", {}", cpu.name);
  }
  fail("unknown target '{}'; expected host, portable{}", name, known);
}

}  // namespace kiln
