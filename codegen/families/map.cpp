// Kernels that are one pointwise expression.
//
//   if it reads transposed views: transpose the item's block of each onto the stack, a square at a time
//   for each of the item's rows, and each vector of its chunk of the inner loop:
//     evaluate the expression there, and store it

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/families/kernel.h"

namespace kiln::emit {
namespace {

/// Columns past the end repeat the last one.
Pointer transposed_block(const Kernel& kernel, const MapSchedule& schedule, const Value* view, Index index,
                         Expr rows, Expr begin, Expr end) {
  const int lanes = schedule.lanes;
  const Pointer block = Pointer::on_stack(compute_type(view->dtype()), schedule.block_rows * schedule.chunk);
  const Expr first_row = index[schedule.across.axis];
  loop(begin, end, lanes, [&](Expr column) {
    vector_loop(
        0, rows, lanes,
        [&](Expr row, const Lanes& active) {
          Exprs columns;
          index[schedule.across.axis] = first_row + row;
          for (int i = 0; i < lanes; ++i) {
            index[schedule.inner.axis] = lesser(column + i, end - 1);
            columns.push_back(kernel.evaluate(view, {index, schedule.across.axis, active}));
          }
          for (int i = 0; const Expr numbers : transpose(columns))
            (block + (row + i++) * schedule.chunk + (column - begin)).store(numbers);
        },
        known_remainder(schedule.across.extent, lanes));
  });
  return block;
}

}  // namespace

template <>
void emit_family(Kernel& kernel, const MapSchedule& schedule) {
  const Loop &inner = schedule.inner, &across = schedule.across;
  const Dim chunks = ceil_div(inner.extent, schedule.chunk),
            blocks = ceil_div(across.extent, schedule.block_rows);
  const std::vector<const Value*> views =
      across.axis < 0 ? std::vector<const Value*>() : transposed_views(kernel.body(), inner);
  kernel.for_each_item([&](Expr item) {
    auto [rest, block] = split_index(item, blocks);
    auto [trip, chunk] =
        split_index(rest, schedule.chunk_varies_slowest ? trip_count(schedule.outer) : chunks);
    if (schedule.chunk_varies_slowest) std::swap(trip, chunk);
    Index index = zero_index(kernel.body().result->rank());
    place(index, schedule.outer, trip);
    const Expr begin = chunks == 1 ? Expr(0) : chunk * schedule.chunk,
               end = lesser(begin + schedule.chunk, inner.extent);
    const Expr first_row = block * schedule.block_rows;
    const Expr rows =
        across.axis < 0 ? Expr(1) : lesser(Expr(across.extent) - first_row, schedule.block_rows);
    if (across.axis >= 0) index[across.axis] = first_row;
    std::vector<Pointer> blocks_of_views;
    blocks_of_views.reserve(views.size());
    for (const Value* view : views)
      blocks_of_views.push_back(transposed_block(kernel, schedule, view, index, rows, begin, end));
    loop(0, rows, [&](Expr row) {
      if (across.axis >= 0) index[across.axis] = first_row + row;
      vector_loop(
          begin, end, schedule.lanes,
          [&](Expr first, const Lanes& lanes) {
            if (inner.axis >= 0) index[inner.axis] = first;
            Kernel::Known given;
            for (size_t i = 0; i < views.size(); ++i)
              given.emplace(
                  views[i],
                  (blocks_of_views[i] + row * schedule.chunk + (first - begin)).load({schedule.lanes}));
            kernel.finish({index, inner.axis, lanes}, std::move(given));
          },
          known_remainder(inner.extent, schedule.lanes));
    });
  });
}

}  // namespace kiln::emit
