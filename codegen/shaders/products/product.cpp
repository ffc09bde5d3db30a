#include "kiln/codegen/shaders/products/product.h"

#include "kiln/codegen/body/block_loaders.h"
#include "kiln/codegen/body/row_chunks.h"
#include "kiln/codegen/shaders/taps.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/widen.h"

namespace kiln::emit {
namespace {

/// No block format has fewer numbers with one scale.
constexpr int shortest_group = 16;

}  // namespace

Product::Product(const Shader& shader, const ProductShape& shape, Expr number)
    : shader_(shader),
      shape_(shape),
      conv_(shader.anchor().as<Conv>()),
      panels_(unpacked_leaf(shader.anchor().operand(1))),
      number_(number),
      group_(shape.groups > 1 ? number : Expr(0)),
      batch_(zero_index(shader.anchor().result()->rank())) {
  if (!conv_) place(batch_, leading_loops(shader.anchor().result()->shape(), std::ssize(batch_) - 2), number);
}

Index Product::index_of_row(Expr row) const {
  Index index = batch_;
  if (conv_)
    place(index, leading_loops(shader_.anchor().result()->shape(), std::ssize(index) - 1), row);
  else
    index.end()[-2] = row;
  return index;
}

// The first operand

const Value* Product::input() const {
  const Value* operand = shader_.anchor().operand(0);
  return operand->made_by<Widen>() ? operand->operand(0) : operand;
}

Pointer Product::chunk_at(Expr row, Expr depth) const {
  const int64_t bytes = input()->made_by<UnpackRows>()->chunk.bytes();
  const Dim chunks = floor_div(shape_.depth, RowChunk::numbers);
  return shader_.address(StridedOperand(input())) +
         (row * chunks + split_index(depth, RowChunk::numbers).first) * bytes;
}

Operand::Line Product::window_of(Expr row) const {
  return [this, pixel = index_of_row(row)](Expr depth, int lanes) {
    const Dim channels = floor_div(input()->shape().back(), shape_.groups);
    const auto [number, channel] = split_index(depth, channels);
    Tap tap(conv_->window, input()->shape(), pixel, number);
    tap.index.back() = group_ * channels + channel;
    return computed_if(
        tap.is_inside, [&] { return shader_.evaluate(input(), {tap.index, std::ssize(pixel) - 1, {lanes}}); },
        filled(compute_type(input()->dtype()), lanes, 0));
  };
}

Operand Product::rows(bool must_run_down) const {
  const int64_t last = input()->rank() - 1;
  Operand rows{shape_.rows, shape_.depth, numbers(), nullptr, /*runs_down=*/true, /*has_whole_pieces=*/true};
  if (const auto* rounded = input()->made_by<UnpackRows>()) {
    rows.line = [=, this](Expr row) -> Operand::Line {
      return [=, this](Expr depth, int lanes) {
        return load_rounded(chunk_at(row, depth), rounded->chunk, depth & (RowChunk::numbers - 1), lanes);
      };
    };
    return rows;
  }
  const int64_t word = shape_.is_of_bytes ? elements_in_word(DType::u8) : 1;
  rows.runs_down = conv_ || shape_.is_of_bytes || must_run_down ||
                   lies_along(shader_.body(), input(), last) ||
                   !lies_along(shader_.body(), input(), last - 1);
  rows.has_whole_pieces = is_multiple(
      rows.runs_down ? floor_div(input()->shape().back(), shape_.groups * word) : shape_.rows, quad);
  rows.line = [=, this, plain = Operand::of(shader_, input(), batch_, last - 1, last, rows.runs_down)](
                  Expr row) -> Operand::Line {
    Operand::Line line = conv_ ? window_of(row) : plain.line(row);
    if (word == 1) return line;
    return [=](Expr depth, int lanes) {
      const int bytes = static_cast<int>(lanes * word);
      return regroup(splat(line(depth * word, bytes), bytes), DType::u32);
    };
  };
  return rows;
}

// The second operand

Position Product::position_in_weights(Expr column, Expr depth, int lanes) const {
  const int64_t last = std::ssize(batch_) - 1;
  Position at{batch_, last, {lanes}};
  if (conv_)
    place(at.index, leading_loops(shader_.anchor().operand(1)->shape(), last), depth);
  else
    at.index[last - 1] = depth;
  at.index[last] = group_ * shape_.columns + column;
  return at;
}

Pointer Product::panel_of(Expr column) const {
  const Expr panel = group_ * ceil_div(shape_.columns, panel_width) + split_index(column, panel_width).first;
  return shader_.address(StridedOperand(panels_),
                         joined(part(batch_, 0, panels_->made_by<Unpack>()->batch_rank), {panel}));
}

Pointer Product::blocks_at(Expr column, Expr depth) const {
  return panel_of(column) +
         split_index(depth, block_format(panels_->operand(0)->dtype()).numbers).first * panel_width;
}

Expr Product::packed_weights(Expr column, Expr depth, int lanes) const {
  const Pointer panel = panel_of(column);
  const Expr within = split_index(column, panel_width).second;
  if (shape_.is_of_bytes) return (panel.as(DType::u32) + (depth * panel_width + within)).load({lanes});
  const int64_t together = panels_->made_by<Unpack>()->in_words ? elements_in_word(panel.dtype()) : 1;
  const auto [word, in_word] = split_index(depth, together);
  const Expr stored = (panel + ((word * panel_width + within) * together + in_word)).load({lanes}, together);
  return shader_.evaluate(shader_.anchor().operand(1), position_in_weights(column, depth, lanes),
                          {{panels_, convert(stored, compute_type(panels_->dtype()))}});
}

Expr Product::decoded_weights(Expr column, Expr depth, int lanes) const {
  const DType dtype = panels_->operand(0)->dtype();
  const BlockFormat& format = block_format(dtype);
  const PanelRow block(blocks_at(column, depth), column & (panel_width - 1), 1);
  const Expr first = depth & (format.numbers - 1), group = split_index(first, format.group).first;
  Exprs words;
  for (int i = 0; i < lanes; i += quad) words.push_back(regroup(block.codes(first + i), DType::u32));
  const Expr levels =
      convert(regroup(vector_of(words), DType::u8), DType::i32) - RowChunk{.format = dtype}.code_zero();
  const Expr scaled = convert(levels, DType::f32) * block.scale(group);
  Position at = position_in_weights(column, depth, lanes);
  --at.axis;
  return shader_.evaluate(shader_.anchor().operand(1), at,
                          {{panels_, format.m ? scaled + block.offset(group) : scaled}});
}

Operand Product::columns() const {
  const Value* weights = shader_.anchor().operand(1);
  const int64_t last = weights->rank() - 1;
  const auto read_by = [this](Expr (Product::*read)(Expr, Expr, int) const) {
    return [=, this](Expr column) -> Operand::Line {
      return [=, this](Expr depth, int lanes) { return (this->*read)(column, depth, lanes); };
    };
  };
  Operand columns{shape_.columns,      shape_.depth,
                  numbers(),           read_by(&Product::packed_weights),
                  /*runs_down=*/false, is_multiple(shape_.columns, quad)};
  if (panels_ && is_block(panels_->operand(0)->dtype())) {
    columns.line = read_by(&Product::decoded_weights);
    columns.runs_down = columns.has_whole_pieces = columns.is_interleaved = true;
    columns.piece = shortest_group;
  } else if (panels_) {
    // Panels are padded, but the scales that go with them are not.
    columns.has_whole_pieces |= panels_ == weights;
  } else if (conv_) {
    columns.line = read_by(&Product::filter_weights);
  } else {
    columns =
        Operand::of(shader_, weights, batch_, last, last - 1, !lies_along(shader_.body(), weights, last));
    columns.dtype = numbers();
  }
  return columns;
}

Expr Product::filter_weights(Expr column, Expr depth, int lanes) const {
  return shader_.evaluate(shader_.anchor().operand(1), position_in_weights(column, depth, lanes));
}

// The result

Pointer Product::partial_sums(Expr row, Expr column, Expr part) const {
  return shader_.scratch(shape_.sums) +
         (((part * shape_.count() + number_) * shape_.rows + row) * shape_.columns + column);
}

void Product::finish(Expr row, Expr first_column, Expr sums) const {
  Position at{index_of_row(row), std::ssize(batch_) - 1, {sums.lanes()}};
  at.index.back() = group_ * shape_.columns + first_column;
  shader_.finish(at, convert(sums, compute_type(shader_.anchor().result()->dtype())));
}

void Product::deliver(Expr row, Expr first_column, Expr part, Expr sums) const {
  const auto store = [&](Expr column, Expr numbers) {
    when((row < shape_.rows) & (column < shape_.columns), [&] {
      when(
          equal(shader_.parts(), 1), [&] { finish(row, column, numbers); },
          [&] { partial_sums(row, column, part).store(numbers); });
    });
  };
  if (is_multiple(shape_.columns, sums.lanes())) return store(first_column, sums);
  loop(0, sums.lanes(), [&](Expr i) { store(first_column + i, lane(sums, i)); });
}

template <>
void emit_shader(const Shader& shader, const ProductSumShader& schedule) {
  const ProductShape& shape = schedule.shape;
  shader.for_each_item(shape.count() * shape.rows * shape.columns, [&](Expr item) {
    const auto outer = split_index(item, shape.columns), inner = split_index(outer.first, shape.rows);
    const Expr row = inner.second, column = outer.second;
    const Product product(shader, shape, inner.first);
    const Var sum(convert(0, shape.sums));
    loop(0, shader.parts(),
         [&](Expr part) { sum.set(sum + product.partial_sums(row, column, part).load()); });
    product.finish(row, column, sum);
  });
}

TwoLevelSums::TwoLevelSums(const Sums& recent, Dim terms, int terms_in_a_trip) : recent_(recent) {
  constexpr int longest_plain_sum = 8192, terms_in_a_run = 1024;
  trips_in_a_run_ = terms_in_a_run / terms_in_a_trip;
  const Expr row = recent[0];
  if (is_float(row.dtype()) && !provably_at_most(terms, longest_plain_sum))
    earlier_.emplace(row.dtype(), recent.rows(), row.lanes());
}

void TwoLevelSums::after_trip(Expr trip) const {
  if (!earlier_) return;
  when(equal(trip & (trips_in_a_run_ - 1), 0), [&] {
    for (int row = 0; row < recent_.rows(); ++row) (*earlier_)[row].set((*earlier_)[row] + recent_[row]);
    recent_.clear();
  });
}

void TwoLevelSums::finish() const {
  for (int row = 0; earlier_ && row < recent_.rows(); ++row)
    recent_[row].set((*earlier_)[row] + recent_[row]);
}

}  // namespace kiln::emit
