// The layout in which a contraction reads its second operand.
#pragma once

#include "kiln/ir/op.h"

namespace kiln {

/// Columns in a panel. In f32 that is one cache line, and a whole number of vectors on every CPU.
inline constexpr int64_t panel_width = 16;

/// [batch..., depth..., columns] to [batch..., panels, depth..., panel_width]. The columns are `groups`
/// equal groups, each of which is padded with zeros to whole panels. Blocks lie along the depth, and the
/// blocks of a panel's row are interleaved cell by cell.
struct Pack {
  int64_t batch_rank = 0;
  int64_t groups = 1;
  bool in_words = false;  // a column keeps narrow numbers of consecutive rows together, four bytes at a time

  static std::string_view name() { return "pack"; }
  static constexpr OpKind kind = OpKind::packing_anchor;
  static constexpr bool has_gradient = false;
  Attributes attributes() {
    return {{"batch_rank", &batch_rank}, {"groups", &groups}, {"in_words", &in_words}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return {.operations = max(in[0].elements(), out.elements())};
  }
};

/// Undoes `pack`, and dequantizes blocks and widens words. It is never computed: the contraction that uses it
/// reads the panels as they are.
struct Unpack {
  int64_t batch_rank = 0;
  int64_t groups = 1;
  Dim columns;
  bool in_words = false;
  /// Hints for words of i8, which change no result: whether most pairs of neighbours in a column, or most
  /// pairs of such pairs, are small enough for their products to be summed in 16 bits.
  bool pairs_fit = false, quads_fit = false;

  static std::string_view name() { return "unpack"; }
  static constexpr OpKind kind = OpKind::unpacking;
  static constexpr bool has_gradient = false;
  Attributes attributes() {
    return {{"batch_rank", &batch_rank}, {"groups", &groups},       {"columns", &columns},
            {"in_words", &in_words},     {"pairs_fit", &pairs_fit}, {"quads_fit", &quads_fit}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// Bytes of a block that stay together in a panel: a float, four bytes of codes, or a byte of scales. A row
/// of the panel has those of each column in turn, from `start * panel_width` on, so one load gives a vector
/// of them.
struct Cell {
  int start;
  int bytes;
};
std::vector<Cell> cells_of(DType format);

}  // namespace kiln
