// Matmuls and convolutions with many rows. A workgroup has a tile of the result.
//
//   for each tile of the depth:
//     put the rows and the decoded columns in shared memory, and start to read the next
//     for each four steps of the depth: each invocation adds an outer product to its sums, in registers
//   apply the epilogue, or leave the sums for a product sum

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/shaders/products/tile_place.h"

namespace kiln::emit {

template <>
void emit_shader(const Shader& shader, const TiledProductShader& tile) {
  const ProductShape& shape = tile.shape;
  const TilePlace place(shader, shape, tile.rows, tile.columns);
  const Product product(shader, shape, place.product);
  const Operand rows = product.rows(), columns = product.columns();
  const std::array stagings{Staging(shader, rows, place.first_row, tile.rows, tile.depth),
                            Staging(shader, columns, place.first_column, tile.columns, tile.depth)};
  const Tile row_tile(rows.dtype, tile.rows, tile.depth, rows.runs_down),
      column_tile(columns.dtype, tile.columns, tile.depth, columns.runs_down);

  const int across = tile.columns / tile.columns_each;
  const auto [y, x] = split_index(shader.invocation(), across);
  const Share own_rows{y, tile.rows / tile.rows_each, tile.rows_each},
      own_columns{x, across, tile.columns_each};
  const Sums sums(shape.sums, tile.rows_each, tile.columns_each);
  const TwoLevelSums long_sums(sums, shape.depth, tile.depth);
  for_each_tile(
      shader, place, shape.depth, tile.depth, stagings,
      [&] {
        row_tile.store(stagings[0]);
        column_tile.store(stagings[1]);
      },
      [&](Expr trip) {
        sums.add_product(row_tile, own_rows, column_tile, own_columns, tile.depth);
        long_sums.after_trip(trip);
      });
  long_sums.finish();

  const int lanes = column_tile.runs_down() ? 1 : quad;
  sums.for_each_row([&](Expr which, Expr numbers) {
    const Expr row = place.first_row + row_tile.line_of(own_rows, which);
    for (int first = 0; first < tile.columns_each; first += lanes)
      product.deliver(row, place.first_column + column_tile.line_of(own_columns, first), place.part,
                      some_lanes(numbers, first, lanes));
  });
}

}  // namespace kiln::emit
