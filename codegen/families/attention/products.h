// The two products of attention, and the weights between them, for one block of keys.
#pragma once

#include <memory>

#include "kiln/codegen/families/tile.h"

namespace kiln::emit {

/// What scratch holds of a block of keys.
struct KeyBlock {
  /// Of a row of `scores`, or of anything else that has an element for each query of a tile.
  Pointer at(Pointer rows, Expr row, Expr vector) const {
    return rows + row * tile.width() + vector * tile.lanes;
  }
  Expr load(Pointer rows, Expr row, Expr vector) const { return at(rows, row, vector).load({tile.lanes}); }

  const RegisterTile& tile;
  Dim depth, width;  // of a key and of a value
  Pointer scores, keys, values;
};

/// Each list of Exprs has a row of the tile's vectors for each of its rows.
class AttentionProducts {
 public:
  virtual ~AttentionProducts() = default;

  /// Once a vector of queries, or `count` keys and values, have been put in scratch.
  virtual void take_queries(Pointer /*queries*/, Expr /*vector*/) const {}
  virtual void take_block(Expr /*count*/, Expr /*count in whole tiles*/) const {}

  /// Of the queries with a tile's worth of keys.
  virtual Exprs with_keys(Pointer queries, Expr first_key) const = 0;
  /// Turns a vector of `count` scores into weights, and gives their total. Both are relative to the largest
  /// score so far.
  virtual Expr weigh(Expr count, Expr vector, Expr largest_of_block, Expr largest) const = 0;
  /// Of those weights with some columns of the values.
  virtual Exprs with_values(Expr count, const Exprs& columns) const = 0;
};

std::unique_ptr<AttentionProducts> products_of_floats(const KeyBlock& block,
                                                      const AttentionSchedule& schedule);
/// `room` is the rest of scratch.
std::unique_ptr<AttentionProducts> products_of_i16(const KeyBlock& block, const AttentionSchedule& schedule,
                                                   Pointer room);

}  // namespace kiln::emit
