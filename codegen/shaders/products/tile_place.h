#pragma once

#include "kiln/codegen/shaders/products/product.h"

namespace kiln::emit {

/// The tile of a product's result, and the part of its depth, that this workgroup has.
struct TilePlace {
  TilePlace(const Shader& shader, const ProductShape& shape, int rows, int columns) {
    Expr rest = shader.workgroup();
    // Workgroups that run together share their rows, and all read the same part of the weights.
    std::tie(rest, first_column) = split_index(rest, divide_up(shape.columns, columns));
    std::tie(rest, first_row) = split_index(rest, divide_up(shape.rows, rows));
    std::tie(product, part) = split_index(rest, shader.parts());
    first_column = first_column * columns;
    first_row = first_row * rows;
  }

  Expr product = 0, part = 0, first_row = 0, first_column = 0;
};

/// Goes down one part of the depth, a tile at a time. The next tiles are on their way into registers while
/// `multiply` works on those that `store` has put in shared memory.
inline void for_each_tile(const Shader& shader, const TilePlace& place, Dim depth, int step,
                          const std::array<Staging, 2>& stagings, const Block& store,
                          const LoopBody& multiply) {
  const auto fetch = [&](Expr trip) {
    for (const Staging& staging : stagings) staging.fetch(trip * step);
  };
  const auto trips = part_of(divide_up(depth, step), place.part, shader.parts());
  fetch(trips.first);
  loop(trips.first, trips.second, [&](Expr trip) {
    store();
    barrier();
    when(trip + 1 < trips.second, [&] { fetch(trip + 1); });
    multiply(trip);
    barrier();
  });
}

}  // namespace kiln::emit
