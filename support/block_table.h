// One row for each block format. It is a header so that the loader can take the names and sizes alone.
#pragma once

#include "kiln/support/block_formats.h"

namespace kiln::block_table {

inline constexpr std::array<int8_t, 16> iq4_levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                                   1,    13,   25,  38,  53,  69,  89,  113};

/// Twice the values of `f4e2m1`.
inline constexpr std::array<int8_t, 16> fp4_levels{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

constexpr PackedIntegers integers(BitField low, BitField high = {}, int zero = 0) {
  high.position = low.bits;
  return {{low, high}, zero};
}

constexpr PackedIntegers signed_bytes(int start) { return {{BitField{start, 8, 16}}, 128, true}; }

/// Eight six-bit integers. The first four have a byte each, whose top bits belong to the other four.
constexpr PackedIntegers six_bits(int start, int nibble) {
  return {{BitField{start, 6, 4, 0, 0, 0, 4}, BitField{12, 4, 4, 0, 4 * nibble, 4, 4},
           BitField{start, 2, 4, 4, 6, 4, 4}}};
}

/// One nibble of each of the first sixteen bytes.
constexpr PackedIntegers nibbles(int nibble) { return integers({0, 4, 16, 0, 4 * nibble}); }

/// In the order of `DType`.
// clang-format off
inline constexpr std::array<BlockFormat, dtype_count - scalar_dtype_count> formats{{
  // name  ggml numbers bytes group d  m   codes                                     scales, minima, levels
  {"q4_0",    2,  32,  18, 32,   0, {}, integers({2, 4, 16}, {}, 8)},
  {"q4_1",    3,  32,  20, 32,   0,  2, integers({4, 4, 16})},
  {"q5_0",    6,  32,  22, 32,   0, {}, integers({6, 4, 16}, {2, 1, 1}, 16)},
  {"q5_1",    7,  32,  24, 32,   0,  2, integers({8, 4, 16}, {4, 1, 1})},
  {"q8_0",    8,  32,  34, 32,   0, {}, signed_bytes(2)},
  {"q2_K",   10, 256,  84, 16,  80, 82, integers({16, 2, 32}),                  nibbles(0), nibbles(1)},
  {"q3_K",   11, 256, 110, 16, 108, {}, integers({32, 2, 32}, {0, 1, 32}, 4),   integers({96, 4, 8}, {104, 2, 4}, 32)},
  {"q4_K",   12, 256, 144, 32,   0,  2, integers({16, 4, 32}),                  six_bits(4, 0), six_bits(8, 1)},
  {"q5_K",   13, 256, 176, 32,   0,  2, integers({48, 4, 32}, {16, 1, 32}),     six_bits(4, 0), six_bits(8, 1)},
  {"q6_K",   14, 256, 210, 16, 208, {}, integers({0, 4, 64}, {128, 2, 32}, 32), signed_bytes(192)},
  {"iq4_nl", 20,  32,  18, 32,   0, {}, integers({2, 4, 16}),                   {}, {}, iq4_levels},
  {"iq4_xs", 23, 256, 136, 32,   0, {}, integers({8, 4, 16}),                   integers({4, 4, 1}, {2, 2, 1}, 32), {}, iq4_levels},
  // Not ggml's: q4_1 with the f32 scales of ONNX Runtime's MatMulNBits.
  {"q4_f32", -1,  32,  24, 32,   0,  4, integers({8, 4, 16}),                   {}, {}, {}, DType::f32},
  // Nor is this: MXFP4, with the byte of its exponent widened to the scale that it stands for.
  {"fp4_bf16", -1, 32, 18, 32,   0, {}, integers({2, 4, 16}),                   {}, {}, fp4_levels, DType::bf16},
}};
// clang-format on

}  // namespace kiln::block_table
