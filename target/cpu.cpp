#include "kiln/target/cpu.h"

#include <algorithm>

namespace kiln {
namespace {

using enum DType;
using Features = std::vector<std::string>;

constexpr ProductInstruction pmaddubsw{"pmaddubsw", u8, i8, i16, 2, false};
constexpr ProductInstruction pmaddwd{"pmaddwd", i16, i16, i32, 2, false};
constexpr ProductInstruction vpdpbusd{"vpdpbusd", u8, i8, i32, 4};
constexpr ProductInstruction vpdpwssd{"vpdpwssd", i16, i16, i32, 2};
constexpr ProductInstruction vdpbf16ps{"vdpbf16ps", bf16, bf16, f32, 2};

constexpr ProductInstruction smlal{"smlal", i16, i16, i32, 1};
constexpr ProductInstruction udot{"udot", u8, u8, i32, 4};
constexpr ProductInstruction sdot{"sdot", i8, i8, i32, 4};
constexpr ProductInstruction usdot{"usdot", u8, i8, i32, 4};
constexpr ProductInstruction usmmla{"usmmla", u8, i8, i32, 8, true, 2};

Cpu with_products(Cpu cpu, std::string_view name, const Features& features,
                  const std::vector<ProductInstruction>& products, NarrowProducts served) {
  cpu.name = name;
  cpu.features = joined(cpu.features, features);
  cpu.products = joined(products, cpu.products);
  cpu.is_only_for = served;
  return cpu;
}

std::vector<Cpu> x86_levels() {
  const Cpu v2{.name = "x86-64-v2",
               .architecture = "x86_64",
               .llvm_name = "x86-64-v2",
               .features = {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"},
               .products = {pmaddubsw, pmaddwd},
               .vector_bytes = 16,
               .vector_registers = 16,
               .has_fma = false,
               .converts_f16 = false,
               .l1_bytes = 32 << 10,
               .l2_bytes = 256 << 10};
  const Cpu v3{
      .name = "x86-64-v3",
      .architecture = "x86_64",
      .llvm_name = "x86-64-v3",
      .features = joined(v2.features, {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"}),
      .products = v2.products,
      .vector_bytes = 32,
      .vector_registers = 16,
      .l1_bytes = 32 << 10,
      .l2_bytes = 512 << 10};
  const Cpu v4{.name = "x86-64-v4",
               .architecture = "x86_64",
               .llvm_name = "x86-64-v4",
               .features = joined(v3.features, {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}),
               .products = v3.products,
               .vector_bytes = 64,
               .vector_registers = 32,
               .l1_bytes = 32 << 10,
               .l2_bytes = 1024 << 10};
  const Cpu v3_vnni =
      with_products(v3, "x86-64-v3-vnni", {"avxvnni"}, {vpdpbusd, vpdpwssd}, {.of_integers = true});
  const Cpu v4_vnni =
      with_products(v4, "x86-64-v4-vnni", {"avx512vnni"}, {vpdpbusd, vpdpwssd}, {.of_integers = true});
  const Cpu v4_dot = with_products(v4_vnni, "x86-64-v4-dot", {"avx512bf16"}, {vdpbf16ps}, {.of_bf16 = true});
  return {v4_dot, v4_vnni, v4, v3_vnni, v3, v2};
}

std::vector<Cpu> arm_levels() {
  const Cpu neon{.name = "aarch64",
                 .architecture = "aarch64",
                 .llvm_name = "generic",
                 .features = {"neon"},
                 .products = {smlal},
                 .vector_bytes = 16,
                 .vector_registers = 32,
                 .l1_bytes = 64 << 10,
                 .l2_bytes = 1024 << 10};
  const Cpu dot = with_products(neon, "aarch64-dot", {"dotprod"}, {udot, sdot}, {.of_integers = true});
  const Cpu i8mm = with_products(dot, "aarch64-i8mm", {"i8mm"}, {usmmla, usdot}, {.of_integers = true});
  return {i8mm, dot, neon};
}

}  // namespace

int Cpu::lanes(DType dtype) const { return vector_bytes / std::max<int>(size_of(dtype), 4); }

std::optional<ProductInstruction> Cpu::product_of(DType first, DType second) const {
  for (const ProductInstruction& product : products)
    if (product.first == first && product.second == second && product.rows == 1) return product;
  return std::nullopt;
}

std::span<const Cpu> all_cpus() {
  static const std::vector<Cpu> cpus = joined(x86_levels(), arm_levels());
  return cpus;
}

const Cpu& find_cpu(std::string_view name) {
  for (const Cpu& cpu : all_cpus())
    if (cpu.name == name) return cpu;
  fail("there is no CPU level '{}'", name);
}

}  // namespace kiln
