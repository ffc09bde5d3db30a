// The layout in which a product with blocks reads its first operand: integers, with a scale for each chunk.
#pragma once

#include "kiln/ir/op.h"
#include "kiln/support/block_formats.h"

namespace kiln {

/// A chunk is an f32 scale, a correction for each group of the weights' format, and the integers.
/// Kernels multiply by unsigned codes. Where the format has an offset, the correction is the f32 sum of the
/// group's numbers. Otherwise it is the i32 that takes `code_zero` back out of the products.
struct RowChunk {
  static constexpr int numbers = 32;
  /// Chunks whose numbers are all below this become zeros, since the inverse of their scale would overflow.
  static constexpr double least_magnitude = 0x1p-110;

  int64_t bits = 8;  // or 16
  DType format = DType::q4_0;

  Attributes attributes() { return {{"bits", &bits}, {"format", &format}}; }
  DType integers() const { return bits == 8 ? DType::i8 : DType::i16; }
  int largest() const { return (1 << (bits - 1)) - 1; }
  int groups() const { return numbers / block_format(format).group; }
  /// The unsigned code of a weight of zero.
  int code_zero() const {
    return block_format(format).levels.empty() ? block_format(format).codes.zero : 128;
  }
  int64_t header_bytes() const { return (1 + groups()) * size_of(DType::f32); }
  int64_t bytes() const { return header_bytes() + numbers * bits / 8; }
  /// The number that an integer stands for. Words pair up as the even and the odd bytes of weights do.
  int number_at(int i) const { return bits == 8 || i % 4 % 3 == 0 ? i : i ^ 3; }
};

/// f32 [rows, depth] to the bytes of [rows, depth / 32] chunks, each rounded to integers.
struct PackRows {
  RowChunk chunk;

  static std::string_view name() { return "pack_rows"; }
  static constexpr OpKind kind = OpKind::packing_anchor;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return chunk.attributes(); }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return a_few_operations_each(in[0], out);
  }
};

/// The rounded numbers. Like `unpack`, it is never computed.
struct UnpackRows {
  RowChunk chunk;

  static std::string_view name() { return "unpack_rows"; }
  static constexpr OpKind kind = OpKind::unpacking;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return chunk.attributes(); }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

}  // namespace kiln
