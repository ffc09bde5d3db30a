#pragma once

#include <algorithm>

#include "kiln/ir/op.h"

namespace kiln {

inline bool is_byte(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }

/// Any function from bytes to bytes. Operands and entries both count by their bits, from 0 to 255.
struct Tabulated {
  static constexpr int entries = 256;

  DType to = DType::u8;
  Ints table;

  static std::string_view name() { return "tabulated"; }
  static constexpr OpKind kind = OpKind::pointwise;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"to", &to}, {"table", &table}}; }
  TensorType infer(Inference& in) const {
    in.expect_operands(1);
    if (!is_byte(in[0].dtype) || !is_byte(to)) fail("expected bytes, got {} and {}", in[0].dtype, to);
    if (table.size() != entries || std::ranges::min(table) < 0 || std::ranges::max(table) >= entries)
      fail("expected a table of 256 numbers from 0 to 255");
    return {to, in[0].shape};
  }
  Array evaluate(const Evaluation& in) const {
    Array result = in.new_result();
    std::ranges::transform(in[0].bytes(), result.writable_bytes(), [&](std::byte x) {
      return static_cast<std::byte>(table[std::to_integer<size_t>(x)]);
    });
    return result;
  }
};

}  // namespace kiln
