// Packs a pointwise expression into panels, for a contraction whose second operand is not constant.
//
//   for each row of the item's panel, or each word of rows:
//     evaluate the expression for the panel's columns, and store it with zeros past the last column

#include "kiln/codegen/emit/bits.h"
#include "kiln/codegen/families/kernel.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/widen.h"

namespace kiln::emit {
namespace {

/// Interleaves the first `count` blocks from `index` on with zeros for the rest.
void pack_blocks(const Kernel& kernel, Index index, Expr count, Pointer row) {
  const Pointer block = Pointer::on_stack(row.dtype(), 1);
  const Expr first = index.back();
  loop(0, panel_width, [&](Expr column) {
    index.back() = first + lesser(column, count - 1);
    block.store(kernel.evaluate(kernel.anchor().operand(0), {index}));
    for (const Cell& cell : cells_of(row.dtype())) {
      const Expr bytes = (block.as(DType::u8) + cell.start).load({cell.bytes});
      (row.as(DType::u8) + cell.start * panel_width + column * cell.bytes)
          .store(select(column < count, bytes, 0));
    }
  });
}

/// For each column, its elements in the rows of one word.
Expr word_of(const Kernel& kernel, const Loops& depth, Expr first_row, Position at) {
  const Value* input = kernel.anchor().operand(0);
  const int bits = bits_of(input->dtype());
  Expr word = filled(DType::u32, panel_width, 0);
  for (int i = 0; i < elements_in_word(input->dtype()); ++i) {
    place(at.index, depth, first_row + i);
    const Expr element = convert(to_bits(kernel.evaluate(input, at), input->dtype()), DType::u32);
    word = word | (element & ((1 << bits) - 1)) << i * bits;
  }
  return word;
}

}  // namespace

template <>
void emit_family(Kernel& kernel, const PackSchedule& /*schedule*/) {
  const Pack& pack = *kernel.anchor().as<Pack>();
  const Value* input = kernel.anchor().operand(0);
  const Shape& shape = input->shape();
  const int64_t last = input->rank() - 1;
  const Loops depth =
      merge_loops(shape, part(first_axes(last), pack.batch_rank), kernel.body().maps_under(input));
  const Dim columns = floor_div(shape.back(), pack.groups), panels = ceil_div(columns, panel_width);

  kernel.for_each_item([&](Expr item) {
    const auto [matrix, panel] = split_index(item, panels);
    const auto [batch, group] = split_index(matrix, pack.groups);
    Index index = zero_index(input->rank());
    place(index, leading_loops(shape, pack.batch_rank), batch);
    index[last] = group * columns + panel * panel_width;
    const auto copy_panel = [&](const Lanes& lanes) {
      loop(0, trip_count(depth), pack.in_words ? elements_in_word(input->dtype()) : 1, [&](Expr row) {
        place(index, depth, row);
        const Pointer packed = kernel.output() + (item * trip_count(depth) + row) * panel_width;
        if (is_block(input->dtype()))
          return pack_blocks(kernel, index, lanes.active.value_or(panel_width), packed);
        if (pack.in_words)
          return packed.as(DType::u32)
              .store(select(lanes.mask(), word_of(kernel, depth, row, {index, last, lanes}), 0));
        packed.store(select(lanes.mask(), kernel.evaluate(input, {index, last, lanes}), 0));
      });
    };
    const Expr left = Expr(columns) - panel * panel_width;
    when(left >= panel_width, [&] { copy_panel({panel_width}); }, [&] { copy_panel({panel_width, left}); });
  });
}

}  // namespace kiln::emit
