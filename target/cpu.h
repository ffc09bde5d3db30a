#pragma once

#include <span>

#include "kiln/ir/shape/type.h"

namespace kiln {

/// The narrow numbers of which one instruction multiplies and sums all that lie in a lane.
struct DotProducts {
  bool of_integers = false;  // bytes and i16
  bool of_bf16 = false;
};
inline constexpr DotProducts all_dot_products{.of_integers = true, .of_bf16 = true};

inline constexpr int cache_line_bytes = 64;

/// A level of CPU that one code image is made for. The caches are those of its smaller members.
struct Cpu {
  std::string_view name;
  std::string_view architecture;
  std::string_view llvm_name;
  std::vector<std::string> features;  // what the loader must find, by LLVM's names
  int vector_bytes;
  int vector_registers;
  bool has_fma;
  bool converts_f16;
  int64_t l1_bytes;
  int64_t l2_bytes;

  /// The elements in one vector register, as kernels compute on them.
  int lanes(DType dtype) const;
  DotProducts dot_products() const;
};

/// What a kernel holds an element as: f32 for the smaller floats, and a byte for the narrow integers.
constexpr DType compute_type(DType dtype) {
  if (is_half(dtype) || (is_narrow(dtype) && is_float(dtype))) return DType::f32;
  return !is_narrow(dtype) ? dtype : is_signed_integer(dtype) ? DType::i8 : DType::u8;
}

/// Every level, the best of each architecture first.
std::span<const Cpu> all_cpus();
const Cpu& find_cpu(std::string_view name);

}  // namespace kiln
