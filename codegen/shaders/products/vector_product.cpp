// Products of a few rows, which wait for nothing but their weights. Each weight goes straight from memory
// into one invocation's registers. A team has a few columns.
//
//   each member takes every team-size'th step down the depth, and adds its products for all the rows
//   the team adds up their sums

#include "kiln/codegen/body/block_loaders.h"
#include "kiln/codegen/shaders/products/product.h"
#include "kiln/codegen/shaders/team.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/row_packing.h"

namespace kiln::emit {
namespace {

using Step = std::function<void(Expr depth)>;

Step step_by_numbers(const Product& product, const VectorProductShader& schedule, Expr column,
                     const Sums& sums) {
  const Operand rows = product.rows(/*must_run_down=*/true), columns = product.columns();
  std::vector<std::function<Expr(Expr)>> of_rows;
  of_rows.reserve(schedule.rows);
  for (int row = 0; row < schedule.rows; ++row) of_rows.push_back(rows.pieces_of(row));
  return [=, &schedule, &sums, of_column = columns.pieces_of(column)](Expr depth) {
    Exprs weights;  // for each depth of the step
    while (std::ssize(weights) < schedule.step) {
      const Expr piece = of_column(depth + weights.size());
      for (int i = 0; i < (columns.runs_down ? columns.piece : 1); ++i)
        weights.push_back(columns.runs_down ? lane(piece, i) : piece);
    }
    for (int row = 0; row < schedule.rows; ++row)
      for (int first = 0; first < schedule.step; first += quad) {
        const Expr numbers = of_rows[row](depth + first);
        for (int i = 0; i < quad; ++i) sums.add_product(row, lane(numbers, i), weights[first + i]);
      }
  };
}

/// Rows that are rounded to bytes meet the codes of the blocks as they are, four at a time.
void add_chunk(const Product& product, const VectorProductShader& schedule, const RowChunk& chunk,
               Expr column, Expr depth, const Sums& sums) {
  const BlockFormat& format = block_format(chunk.format);
  const PanelRow block(product.blocks_at(column, depth), column & (panel_width - 1), 1);
  for (int group = 0; group < chunk.groups(); ++group) {
    const Expr first = (depth & (format.numbers - 1)) + group * format.group,
               in_block = split_index(first, format.group).first;
    Exprs codes;
    for (int i = 0; i < format.group; i += quad) codes.push_back(regroup(block.codes(first + i), DType::u32));
    const Expr scale = block.scale(in_block), offset = format.m ? block.offset(in_block) : 0;
    for (int row = 0; row < schedule.rows; ++row)
      when(Expr(row) < schedule.shape.rows, [&] {
        const Pointer start = product.chunk_at(row, depth), correction = start.as(DType::i32) + (1 + group);
        const Expr bytes = (start + (chunk.header_bytes() + group * format.group))
                               .as(DType::u32)
                               .load({format.group / quad});
        Expr sum = format.m ? convert(0, DType::i32) : correction.load();
        for (size_t i = 0; i < codes.size(); ++i) sum = add_byte_products(sum, codes[i], lane(bytes, i));
        sums.add_product(row, convert(sum, DType::f32), scale * start.as(DType::f32).load());
        if (format.m) sums.add_product(row, correction.as(DType::f32).load(), offset);
      });
  }
}

/// Null unless the operands are made for `add_chunk`.
const RowChunk* chunk_of_bytes(const Node& anchor) {
  const auto* rounded = anchor.operand(0)->made_by<UnpackRows>();
  const Value* weights = anchor.operand(1);
  const bool matches = rounded && rounded->chunk.integers() == DType::i8 && weights->made_by<Unpack>() &&
                       weights->operand(0)->dtype() == rounded->chunk.format;
  return matches ? &rounded->chunk : nullptr;
}

}  // namespace

template <>
void emit_shader(const Shader& shader, const VectorProductShader& schedule) {
  const ProductShape& shape = schedule.shape;
  const Team team(shader, schedule.team);
  const auto outer =
      split_index(shader.workgroup(), divide_up(shape.columns, team.count() * schedule.columns_each));
  const auto inner = split_index(outer.first, shader.parts());
  const Expr column = (outer.second * team.count() + team.number()) * schedule.columns_each,
             part = inner.second;
  const Product product(shader, shape, inner.first);

  const Sums sums(shape.sums, schedule.rows, schedule.columns_each);
  const TwoLevelSums long_sums(sums, floor_div(shape.depth, team.size()), schedule.step);
  const RowChunk* chunk = chunk_of_bytes(shader.anchor());
  const Step step = chunk ? [&](Expr depth) { add_chunk(product, schedule, *chunk, column, depth, sums); }
                          : step_by_numbers(product, schedule, column, sums);
  const auto [first, end] =
      part_of(divide_up(shape.depth, team.size() * schedule.step), part, shader.parts());
  loop(first, end, [&](Expr trip) {
    const Expr depth = (trip * team.size() + team.member()) * schedule.step;
    when((depth < shape.depth) & (column < shape.columns), [&] { step(depth); });
    long_sums.after_trip(trip);
  });
  long_sums.finish();
  sums.for_each_row([&](Expr row, Expr own) {
    when(row < shape.rows, [&] {
      const Expr total = team.total(own, std::plus{});
      when(equal(team.member(), 0), [&] { product.deliver(row, column, part, total); });
    });
  });
}

}  // namespace kiln::emit
