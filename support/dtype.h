#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln {

/// An element type. The numbers are stored in files.
// clang-format off
enum class DType : uint8_t {
  boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64,
  // Narrow types. An element takes a whole byte, whose unused high bits are zero.
  f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f4e2m1, i4, i2, u4, u2,
  // Block formats. An element is a whole block, of 32 or 256 numbers.
  q4_0, q4_1, q5_0, q5_1, q8_0, q2_K, q3_K, q4_K, q5_K, q6_K, iq4_nl, iq4_xs, q4_f32, fp4_bf16,
};
// clang-format on

/// How many types, from the first, can be computed on, can be cast, and exist.
inline constexpr int arithmetic_dtype_count = static_cast<int>(DType::f8e4m3fn);
inline constexpr int scalar_dtype_count = static_cast<int>(DType::q4_0);
inline constexpr int dtype_count = static_cast<int>(DType::fp4_bf16) + 1;

int64_t size_of(DType dtype);
int64_t alignment_of(DType dtype);
/// The bits of an element that count.
int bits_of(DType dtype);
std::string_view to_string(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

constexpr bool is_block(DType dtype) { return dtype >= DType::q4_0; }
constexpr bool is_narrow(DType dtype) { return dtype > DType::f64 && !is_block(dtype); }
constexpr bool is_arithmetic(DType dtype) { return dtype <= DType::f64; }
constexpr bool is_float(DType dtype) { return dtype >= DType::f16 && dtype <= DType::f4e2m1; }
constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
constexpr bool is_signed_integer(DType dtype) {
  return (dtype >= DType::i8 && dtype <= DType::i64) || dtype == DType::i4 || dtype == DType::i2;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return (dtype >= DType::u8 && dtype <= DType::u64) || dtype == DType::u4 || dtype == DType::u2;
}
constexpr bool is_integer(DType dtype) { return is_signed_integer(dtype) || is_unsigned_integer(dtype); }

/// Whether `to` holds every value of `from` exactly.
bool widens(DType from, DType to);

}  // namespace kiln
