// Packs the operands of a product that the compiler could not pack: weights into panels, and rows into
// chunks.

#include "kiln/codegen/body/row_chunks.h"
#include "kiln/codegen/shaders/shader.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/widen.h"

namespace kiln::emit {
namespace {

void store_cells(Expr block, Pointer row, Expr column) {
  const Pointer bytes = Pointer::on_stack(block.dtype(), 1);
  bytes.store(block);
  for (const Cell& cell : cells_of(block.dtype()))
    (row.as(DType::u8) + cell.start * panel_width + column * cell.bytes)
        .store((bytes.as(DType::u8) + cell.start).load({cell.bytes}));
}

}  // namespace

template <>
void emit_shader(const Shader& shader, const PackShader& /*schedule*/) {
  const Pack& pack = *shader.anchor().as<Pack>();
  const Value* input = shader.anchor().operand(0);
  const Shape& shape = input->shape();
  const DType dtype = input->dtype();
  const Dim depth = product(part(shape, pack.batch_rank, -1)), width = floor_div(shape.back(), pack.groups);
  shader.for_each_item(shader.anchor().result()->type().elements(), [&](Expr item) {
    const auto of_item = split_index(item, panel_width), of_row = split_index(of_item.first, depth);
    const auto of_panel = split_index(of_row.first, ceil_div(width, panel_width)),
               of_group = split_index(of_panel.first, pack.groups);
    const Expr row = of_item.first, within = of_item.second, column = of_panel.second * panel_width + within;
    Index index = zero_index(input->rank());
    place(index, leading_loops(shape, input->rank() - 1), of_group.first * depth + of_row.second);
    index.back() = of_group.second * width + column;
    const Expr zero = is_block(dtype) ? Pointer::to_zeros(DType::u8, size_of(dtype)).as(dtype).load()
                                      : convert(0, compute_type(dtype));
    const Expr value = computed_if(column < width, [&] { return shader.evaluate(input, {index}); }, zero);
    if (is_block(dtype)) return store_cells(value, shader.output() + row * panel_width, within);
    const int64_t together = pack.in_words ? elements_in_word(dtype) : 1;
    const auto [word, in_word] = split_index(row, together);
    (shader.output() + ((word * panel_width + within) * together + in_word)).store(value);
  });
}

template <>
void emit_shader(const Shader& shader, const RowPackShader& /*schedule*/) {
  const Value* input = shader.anchor().operand(0);
  const Dim chunks = floor_div(input->shape()[1], RowChunk::numbers);
  shader.for_each_item(input->shape()[0] * chunks, [&](Expr item) {
    const auto [row, number] = split_index(item, chunks);
    round_chunk(shader, row, number);
  });
}

}  // namespace kiln::emit
