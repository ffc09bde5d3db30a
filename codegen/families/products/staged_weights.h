// The weights of a staged product, brought into the form that its instruction takes.
#pragma once

#include "kiln/codegen/families/tile.h"

namespace kiln::emit {

/// The weights of one tile of columns, converted as they are read. A step of the method gives one or more
/// *pieces*, each a register for every vector of the tile.
class ConvertedWeights {
 public:
  ConvertedWeights(const Kernel& kernel, const ProductSizes& sizes, const ProductMethod& method, Index batch,
                   Expr group, Expr first_column);

  Expr piece(Expr step, int piece, int vector) const;
  /// Where the tile's first panel lies; nothing for blocks along the columns, which have none.
  std::optional<Pointer> panel() const;
  /// Asks for the weights that lie this far beyond a step's.
  void prefetch(Expr step, int bytes) const;

 private:
  Expr from_words(Expr step, int piece, int vector) const;
  Expr evaluated(Expr step, int vector) const;

  const Kernel& kernel_;
  const ProductSizes& sizes_;
  const ProductMethod& method_;
  const Value *weights_, *unpacked_;
  Index batch_;
  Expr group_, first_column_;
  std::vector<Pointer> columns_;
};

/// The same in scratch.
///
/// Bytes that are summed in 16 bits would saturate where neighbouring weights are large. Each such step
/// keeps only as many of its weights as are safe, and the rest become *extra steps* in a list of their own.
class StagedWeights {
 public:
  StagedWeights(const ProductMethod& method, Dim steps, Pointer scratch);

  void fill(const ConvertedWeights& weights) const;
  /// Stores one piece of weights that cannot saturate, and gives it back.
  Expr keep(Expr weights, Expr step, int piece, int vector) const;
  Expr piece(Expr step, int piece, int vector) const;
  /// Calls `visit(the weights, where their word starts in a row)`.
  void for_each_extra_step(int vector, const std::function<void(Expr, Expr)>& visit) const;

 private:
  void fill_without_saturation(const ConvertedWeights& weights, int vector) const;
  Pointer place_of(Expr step, int piece, int vector) const;
  Pointer extra_weights(int vector, Expr number) const;
  Pointer extra_offsets(int vector) const;  // after their count

  const ProductMethod& method_;
  Dim steps_;
  Pointer scratch_;
};

}  // namespace kiln::emit
