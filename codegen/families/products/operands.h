// Where the rows, the weights and the result of a matmul or convolution lie.
#pragma once

#include "kiln/codegen/families/kernel.h"
#include "kiln/ir/primitives/windows.h"

namespace kiln::emit {

/// The first operand. A row is a matrix's row or an output pixel's window, in the input at any stride.
class ProductRows {
 public:
  /// Its depth is counted in steps of `step` elements.
  ProductRows(const Kernel& kernel, int64_t step);

  using Tap = std::function<void(const std::vector<Pointer>& sources, Expr first_step)>;
  /// Calls `visit` for each tap of a padded window, and otherwise once. A source points at its row's part of
  /// the depth, or at zeros where that lies in the padding.
  void for_each_tap(const Index& batch, Expr group, const Exprs& rows, const Tap& visit) const;

  /// These cover the steps that follow a source.
  const Loops& depth_loops() const { return depth_loops_; }
  Dim stride_of(const Loop& loop) const { return depth_.strides[loop.axis]; }
  DType dtype() const { return input_.base->dtype(); }
  /// Where a row starts that has no padding.
  Pointer start(const Index& batch, Expr group, Expr row) const;

 private:
  bool is_padded() const { return conv_ && conv_->window.is_padded(); }
  /// A filter knows its channels even where the input's are symbolic.
  Dim group_channels() const { return part(kernel_.anchor().operand(1)->shape(), -2).front(); }
  Index position(Index batch, Expr group, Expr row) const;

  const Kernel& kernel_;
  const Conv* conv_;  // null for a matmul
  StridedOperand input_;
  Dim channel_steps_;
  IndexMap row_starts_;  // from the result's index
  IndexMap depth_;
  Loops row_loops_, depth_loops_;
};

/// The result's index at the start of a batch of the product.
Index batch_index(const Kernel& kernel, Expr batch);

/// Where the weights of `width` columns from `first` on start in their panels, as one pointer for each vector
/// of `lanes`. Columns that hang over the edge repeat the last ones.
std::vector<Pointer> locate_columns(const Kernel& kernel, const ProductSizes& sizes, const Index& batch,
                                    Expr group, Expr first, const RegisterTile& tile);

/// Sums that a product has put in memory: some rows of a group, by `width` of its columns.
struct SpilledSums {
  Pointer sums;
  Expr first_row, rows;
  Expr first_column;  // a multiple of `width`
  int64_t width;
};

/// Applies the epilogue to those of the sums that lie within the result. As a loop over memory it is emitted
/// once, whatever the tile's height.
void finish_sums(const Kernel& kernel, const ProductSizes& sizes, Index batch, Expr group,
                 const SpilledSums& spilled, int lanes);

/// Asks for `lines` cache lines at each call, and moves on by `advance` bytes, so that reading the next
/// weights from memory overlaps the arithmetic.
Block prefetcher(Pointer first, int lines, Dim advance);

}  // namespace kiln::emit
