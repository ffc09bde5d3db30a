#pragma once

#include <span>

#include "kiln/ir/shape/type.h"

namespace kiln {

inline constexpr int cache_line_bytes = 64;

/// An instruction that multiplies two registers of narrow numbers, and sums `depth` products into each lane
/// of its result.
struct ProductInstruction {
  std::string_view name;
  DType first, second, sum;
  int depth;
  bool accumulates = true;  // otherwise another instruction must add its result to the sums
  int rows = 1;             // with 2, a register of sums is a matrix of 2 rows by 2 columns

  /// The ordinary multiply-add, which every CPU has for every type that kernels compute in.
  static ProductInstruction plain(DType dtype) { return {"multiply-add", dtype, dtype, dtype, 1}; }
  /// Whether its sums are too narrow for some operands.
  bool saturates() const { return sum == DType::i16; }
};

/// The kinds of narrow numbers that a model multiplies.
struct NarrowProducts {
  bool of_integers = false;  // bytes, i16 and block formats
  bool of_bf16 = false;
};
inline constexpr NarrowProducts all_narrow_products{.of_integers = true, .of_bf16 = true};

/// A level of CPU that one code image is made for. The caches are those of its smaller members.
struct Cpu {
  std::string_view name;
  std::string_view architecture;
  std::string_view llvm_name;
  std::vector<std::string> features;         // what the loader must find, by LLVM's names
  std::vector<ProductInstruction> products;  // the fastest first
  /// Set where the level only adds instructions for these products to the next one.
  std::optional<NarrowProducts> is_only_for;
  int vector_bytes;
  int vector_registers;
  bool has_fma = true;
  bool converts_f16 = true;
  int64_t l1_bytes;
  int64_t l2_bytes;

  /// The elements in one vector register, as kernels compute on them.
  int lanes(DType dtype) const;
  /// The fastest instruction that takes operands of these types, a row at a time.
  std::optional<ProductInstruction> product_of(DType first, DType second) const;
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
