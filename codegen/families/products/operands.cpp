#include "kiln/codegen/families/products/operands.h"

#include <numeric>

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/widen.h"

namespace kiln::emit {
namespace {

const Shape& result_shape(const Kernel& kernel) { return kernel.anchor().result()->shape(); }

int64_t batch_rank(const Kernel& kernel) {
  return kernel.anchor().as<Conv>() ? 0 : std::ssize(result_shape(kernel)) - 2;
}

Ints row_axes(const Kernel& kernel) {
  return part(first_axes(std::ssize(result_shape(kernel)) - 1), batch_rank(kernel));
}

}  // namespace

ProductRows::ProductRows(const Kernel& kernel, int64_t step)
    : kernel_(kernel),
      conv_(kernel.anchor().as<Conv>()),
      input_(kernel.anchor().operand(0)),
      channel_steps_(floor_div(group_channels(), step)),
      row_starts_{result_shape(kernel), input_.map.strides, 0},
      depth_{{channel_steps_}, {input_.map.strides.back() * step}, 0} {
  for (size_t axis = conv_ ? conv_->window.rank() : 0; axis-- > 0;) {
    const Window& window = conv_->window;
    const Dim stride = input_.map.strides[axis + 1];
    row_starts_.strides[axis + 1] *= window.strides[axis];
    row_starts_.offset += -window.pad_before[axis] * stride;
    if (is_padded()) continue;
    depth_.shape.insert(depth_.shape.begin(), window.size[axis]);
    depth_.strides.insert(depth_.strides.begin(), stride * window.dilations[axis]);
  }
  const Shape& shape = row_starts_.shape;
  row_loops_ = is_padded() ? leading_loops(shape, std::ssize(shape) - 1)
                           : merge_loops(shape, row_axes(kernel), {row_starts_});
  depth_loops_ = merge_loops(depth_.shape, first_axes(std::ssize(depth_.shape)), {depth_});
}

Index ProductRows::position(Index batch, Expr group, Expr row) const {
  place(batch, row_loops_, row);
  batch.back() = group * group_channels();
  return batch;
}

Pointer ProductRows::start(const Index& batch, Expr group, Expr row) const {
  return kernel_.address(input_) + offset_of(row_starts_, position(batch, group, row));
}

void ProductRows::for_each_tap(const Index& batch, Expr group, const Exprs& rows, const Tap& visit) const {
  std::vector<Index> positions;
  std::vector<Pointer> starts;
  for (const Expr row : rows) {
    positions.push_back(position(batch, group, row));
    starts.push_back(start(batch, group, row));
  }
  if (!is_padded()) return visit(starts, 0);
  const Window& window = conv_->window;
  const Pointer zeros = Pointer::to_zeros(dtype(), group_channels().constant());
  loop(0, product(window.size), [&](Expr tap) {
    Index taps = zero_index(std::ssize(window.size));
    place(taps, leading_loops(to_shape(window.size), std::ssize(taps)), tap);
    std::vector<Pointer> sources;
    for (size_t row = 0; row < starts.size(); ++row) {
      Expr offset = 0, is_inside = convert(1, DType::boolean);
      for (size_t axis = 0; axis < taps.size(); ++axis) {
        const Expr reach = taps[axis] * window.dilations[axis];
        const Expr corner = positions[row][axis + 1] * window.strides[axis] - window.pad_before[axis];
        is_inside = is_inside & in_range(corner + reach, input_.map.shape[axis + 1]);
        offset = offset + reach * input_.map.strides[axis + 1];
      }
      sources.push_back((starts[row] + offset).or_else(is_inside, zeros));
    }
    visit(sources, tap * channel_steps_);
  });
}

Index batch_index(const Kernel& kernel, Expr batch) {
  Index index = zero_index(std::ssize(result_shape(kernel)));
  place(index, leading_loops(result_shape(kernel), batch_rank(kernel)), batch);
  return index;
}

std::vector<Pointer> locate_columns(const Kernel& kernel, const ProductSizes& sizes, const Index& batch,
                                    Expr group, Expr first, const RegisterTile& tile) {
  const Value* unpacked = unpacked_leaf(kernel.anchor().operand(1));
  const StridedOperand panels(unpacked);
  const int64_t together = unpacked->made_by<Unpack>()->in_words ? elements_in_word(panels.base->dtype()) : 1;
  const Pointer matrix = kernel.address(panels, part(batch, 0, batch_rank(kernel)));
  // The tile's columns come in strips that each lie within one panel.
  const int64_t strip_width = std::gcd(tile.width(), panel_width);
  const Dim strips = ceil_div(sizes.columns, strip_width);
  std::vector<Pointer> vectors;
  for (int64_t i = 0; i < tile.width() / strip_width; ++i) {
    Expr strip = split_index(first, strip_width).first + i;
    if (known_remainder(strips, tile.width() / strip_width) != 0) strip = lesser(strip, strips - 1);
    const auto [panel, within] = split_index(strip, panel_width / strip_width);
    const Pointer start =
        matrix + (group * ceil_div(sizes.columns, panel_width) + panel) * (sizes.depth * panel_width) +
        within * (strip_width * together);
    for (int64_t column = 0; column < strip_width; column += tile.lanes)
      vectors.push_back(start + column * together);
  }
  return vectors;
}

void finish_sums(const Kernel& kernel, const ProductSizes& sizes, Index batch, Expr group,
                 const SpilledSums& spilled, int lanes) {
  const int64_t most_written_out = lanes > cpu().lanes(DType::f32) ? 1 : 8;  // vectors of a row
  const Loops row_loops = merge_loops(result_shape(kernel), row_axes(kernel), kernel.body().result_maps());
  const int64_t last = std::ssize(batch) - 1, width = spilled.width;
  const auto finish_rows = [&](Expr count, std::optional<int64_t> remainder) {
    loop(0, spilled.rows, [&](Expr row) {
      place(batch, row_loops, spilled.first_row + row);
      const auto finish = [&](Expr column, const Lanes& active) {
        batch[last] = group * sizes.columns + spilled.first_column + column;
        kernel.finish({batch, last, active}, (spilled.sums + row * width + column).load({lanes}));
      };
      if (count.known() != width || width > most_written_out * lanes)
        return vector_loop(0, count, lanes, finish, remainder);
      for (int64_t column = 0; column < width; column += lanes) finish(column, {lanes});
    });
  };
  const Expr left = Expr(sizes.columns) - spilled.first_column;
  const auto remainder = known_remainder(sizes.columns, width);
  if (width > most_written_out * lanes)
    return finish_rows(remainder == 0 ? Expr(width) : lesser(left, width),
                       known_remainder(sizes.columns, lanes));
  const bool is_narrow = provably_at_most(sizes.columns, width - 1);
  when(
      remainder == 0 || is_narrow ? Expr(!is_narrow) : left >= width, [&] { finish_rows(width, 0); },
      [&] { finish_rows(remainder ? Expr(*remainder) : left, std::nullopt); });
}

Block prefetcher(Pointer first, int lines, Dim advance) {
  if (lines == 0) return nullptr;
  const auto offset = std::make_shared<Var>(0);
  return [=] {
    const Pointer next = first.as(DType::u8) + offset->get();
    for (int line = 0; line < lines; ++line) (next + line * cache_line_bytes).prefetch();
    // Free rows may turn out to be so few that each tile's share is larger.
    if (!advance.is_constant())
      loop(lines * cache_line_bytes, advance, cache_line_bytes, [&](Expr at) { (next + at).prefetch(); });
    offset->set(offset->get() + advance);
  };
}

}  // namespace kiln::emit
