// The rows of a staged product's tile, in the form that its instruction takes.
#pragma once

#include "kiln/codegen/families/products/operands.h"

namespace kiln::emit {

/// Each row of the tile has a *slot*. A row that needs no converting or gathering stays where it is.
///
/// Where the method clips rows, a slot holds the lower seven bits of each byte. The few bytes that have an
/// *excess* of 128 beyond those go into a list.
class StagedRows {
 public:
  StagedRows(const Kernel& kernel, const StagedProductSchedule& schedule, const ProductMethod& method,
             Index batch, Expr group);

  /// Brings `count` rows from `first` on into the slots.
  void fill(Expr first, Expr count) const;
  Pointer start(Expr slot, Expr row) const;
  /// What each sum of the slot's row starts from.
  Expr initial_sum(Expr slot) const;
  /// Calls `visit(slot, where a word starts in its row, one byte's excess within that word, in each lane)`.
  void for_each_excess(const std::function<void(Expr slot, Expr offset, Expr excess)>& visit) const;

 private:
  void copy(const Loops& loops, Pointer from, Expr slot, Expr offset) const;
  void put(Expr elements, Expr slot, Expr offset) const;
  Pointer excess(Expr number) const;
  /// An instruction that takes only unsigned weights gets them plus 128, which each sum starts by undoing.
  bool raises_weights() const { return method_.instruction.second == DType::u8; }
  Expr sum_of(Pointer bytes) const;

  const Kernel& kernel_;
  const StagedProductSchedule& schedule_;
  const ProductMethod& method_;
  ProductRows rows_;
  Index batch_;
  Expr group_;
  Pointer initial_sums_;
  Var excess_count_;
};

}  // namespace kiln::emit
