// Loaders that decode block formats, by the table in support/block_table.h.
#pragma once

#include "kiln/codegen/emit/memory.h"
#include "kiln/support/block_formats.h"

namespace kiln::emit {

/// The numbers at `offsets` among those that the blocks hold. `are_consecutive` tells how the lanes lie.
Expr load_numbers(Pointer blocks, Expr offsets, const Lanes& lanes, bool are_consecutive);

/// One column's block from a row of a packed panel.
Expr load_packed_block(Pointer row, Expr column);

/// One row of a packed panel of blocks, for `lanes` columns from `first_column` on.
class PanelRow {
 public:
  PanelRow(Pointer blocks, Expr first_column, int lanes);

  /// The codes of the four numbers from `first` on, for each column in turn, as u8.
  Expr codes(Expr first) const;
  /// A number is `scale * (code - RowChunk::code_zero)`, plus `offset` if the format has an `m`.
  Expr scale(Expr group) const;
  Expr offset(Expr group) const;

 private:
  Expr cell(Expr start, DType dtype) const;
  Expr integer(const PackedIntegers& list, Expr item) const;

  Pointer blocks_;
  const BlockFormat& format_;
  Expr first_column_;
  int lanes_;
};

}  // namespace kiln::emit
