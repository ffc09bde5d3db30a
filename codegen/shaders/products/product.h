#pragma once

#include "kiln/codegen/shaders/tiles.h"
#include "kiln/ir/primitives/windows.h"

namespace kiln::emit {

/// One of the [batches, groups] products of a `matmul` or `conv`: its operands, and where its sums go.
class Product {
 public:
  Product(const Shader& shader, const ProductShape& shape, Expr number);

  /// A convolution's rows are gathered from its input as they are read, with no buffer between.
  Operand rows(bool must_run_down = false) const;
  Operand columns() const;

  /// Of weights in blocks, the row of a panel that holds this column and depth.
  Pointer blocks_at(Expr column, Expr depth) const;
  /// Of rounded rows, the chunk that holds this depth.
  Pointer chunk_at(Expr row, Expr depth) const;

  /// Takes the sums of consecutive columns over one part of the depth. Those beyond the edges are dropped.
  void deliver(Expr row, Expr first_column, Expr part, Expr sums) const;
  /// Where `deliver` leaves them if there are several parts.
  Pointer partial_sums(Expr row, Expr column, Expr part) const;
  /// Applies the epilogue to whole sums.
  void finish(Expr row, Expr first_column, Expr sums) const;

 private:
  const Value* input() const;
  Index index_of_row(Expr row) const;
  Position position_in_weights(Expr column, Expr depth, int lanes) const;
  Pointer panel_of(Expr column) const;
  Operand::Line window_of(Expr row) const;
  Expr packed_weights(Expr column, Expr depth, int lanes) const;
  Expr decoded_weights(Expr column, Expr depth, int lanes) const;
  Expr filter_weights(Expr column, Expr depth, int lanes) const;
  DType numbers() const { return shape_.is_of_bytes ? DType::u32 : shape_.sums; }

  const Shader& shader_;
  const ProductShape& shape_;
  const Conv* conv_;
  const Value* panels_;  // what the weights' `unpack` gives, if they have one
  Expr number_, group_;
  Index batch_;  // with zeros for the other axes
};

/// Moves a long sum into a second one now and then, since an f32 that has grown large rounds small terms
/// away.
class TwoLevelSums {
 public:
  TwoLevelSums(const Sums& recent, Dim terms, int terms_in_a_trip);

  void after_trip(Expr trip) const;
  /// Leaves the whole sums in `recent`.
  void finish() const;

 private:
  const Sums& recent_;
  int trips_in_a_run_;
  std::optional<Sums> earlier_;
};

}  // namespace kiln::emit
