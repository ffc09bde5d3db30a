#include "kiln/codegen/families/products/staged_weights.h"

#include "kiln/codegen/body/block_loaders.h"
#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/families/products/operands.h"
#include "kiln/codegen/llvm/instructions.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/widen.h"

namespace kiln::emit {
namespace {

/// Whether multiplying these registers of i8 by bytes up to `largest`, and adding all of a lane's products,
/// could pass 16 bits.
Expr may_saturate(const Exprs& registers, int largest) {
  const Expr ones = filled(DType::u8, registers.front().lanes(), 1);
  Expr total = 0, magnitude = 0;
  for (const Expr weights : registers) {
    total = total + multiply_pairs(ones, weights);
    magnitude =
        magnitude + multiply_pairs(reinterpret(abs(weights), DType::u8), reinterpret(ones, DType::i8));
  }
  // This is twice the sum of the positive weights or of the negative ones, whichever is larger.
  return any(magnitude + abs(total) > 2 * (INT16_MAX / largest));
}

/// The even or the odd bytes, with zeros for the others.
Expr every_other(Expr bytes, bool is_odd) {
  return regroup(regroup(bytes, DType::u16) & (is_odd ? 0xff00 : 0x00ff), DType::i8);
}

}  // namespace

ConvertedWeights::ConvertedWeights(const Kernel& kernel, const ProductSizes& sizes,
                                   const ProductMethod& method, Index batch, Expr group, Expr first_column)
    : kernel_(kernel),
      sizes_(sizes),
      method_(method),
      weights_(kernel.anchor().operand(1)),
      unpacked_(unpacked_leaf(weights_)),
      batch_(std::move(batch)),
      group_(group),
      first_column_(first_column) {
  if (unpacked_) columns_ = locate_columns(kernel, sizes, batch_, group, first_column, method.tile);
}

std::optional<Pointer> ConvertedWeights::panel() const {
  return unpacked_ ? std::optional(columns_.front()) : std::nullopt;
}

void ConvertedWeights::prefetch(Expr step, int bytes) const {
  for (size_t vector = 0; vector < columns_.size(); vector += panel_width / method_.tile.lanes)
    ((columns_[vector] + step * (method_.step * panel_width)).as(DType::u8) + bytes).prefetch();
}

Expr ConvertedWeights::piece(Expr step, int piece, int vector) const {
  return unpacked_ && unpacked_->made_by<Unpack>()->in_words ? from_words(step, piece, vector)
                                                             : evaluated(step, vector);
}

Expr ConvertedWeights::from_words(Expr step, int piece, int vector) const {
  const ProductInstruction& instruction = method_.instruction;
  const int lanes = method_.tile.lanes;
  const auto words = [&](int within_step) {
    const Pointer start = columns_[vector] + step * (method_.step * panel_width);
    return (start.as(DType::u32) + within_step * panel_width).load({lanes});
  };
  if (instruction.second == DType::f32)
    return reinterpret(piece == 0 ? words(0) << 16 : words(0) & 0xffff0000, DType::f32);
  if (unpacked_->operand(0)->dtype() == DType::i16) return convert(words(0) >> 16 * piece, DType::i16);
  if (instruction.second == DType::i16 && instruction.depth == 1)
    return convert(reinterpret(words(0) << (24 - 8 * piece), DType::i32) >> 24, DType::i16);
  if (instruction.second == DType::i16) {
    // Each byte goes into both halves of its i16, and a shift then extends its sign.
    std::vector<int> doubled(4 * lanes);
    for (int i = 0; i < 4 * lanes; ++i) doubled[i] = i / 4 * 4 + 2 * piece + i / 2 % 2;
    const Expr bytes = regroup(words(0), DType::i8);
    return regroup(pick_lanes(bytes, bytes, doubled), DType::i16) >> 8;
  }
  if (instruction.rows == 2) {
    const Expr first = words(0);
    const int column = 2 * piece;
    return regroup(pick_lanes(first, words(1), {column, lanes + column, column + 1, lanes + column + 1}),
                   DType::i8);
  }
  return regroup(instruction.second == DType::u8 ? words(0) ^ 0x80808080 : words(piece), instruction.second);
}

Expr ConvertedWeights::evaluated(Expr step, int vector) const {
  const int lanes = method_.tile.lanes;
  const Expr column = first_column_ + vector * lanes;
  if (!unpacked_) {
    const Expr within = lesser(column, sizes_.columns - lanes);
    return load_numbers(kernel_.address(StridedOperand(weights_), {step}),
                        within + lane_numbers(lanes, DType::i64), {lanes}, true);
  }
  const int64_t last = weights_->rank() - 1, batch_rank = unpacked_->made_by<Unpack>()->batch_rank;
  Position at{batch_, last, {lanes}};
  const Ints depth_axes = part(first_axes(last), batch_rank);
  place(at.index, merge_loops(weights_->shape(), depth_axes, kernel_.body().maps_under(weights_)), step);
  at.index[last] = group_ * sizes_.columns + column;
  if (known_remainder(sizes_.columns, method_.tile.width()) != 0) {
    // A vector that lies wholly beyond the edge must not look there for its scales.
    at.index[last] = group_ * sizes_.columns + lesser(column, sizes_.columns - 1);
    at.lanes.active = Expr(sizes_.columns) - column;
  }
  const Expr stored = (columns_[vector] + step * panel_width).load({lanes});
  return splat(kernel_.evaluate(weights_, at, {{unpacked_, stored}}), lanes);
}

StagedWeights::StagedWeights(const ProductMethod& method, Dim steps, Pointer scratch)
    : method_(method), steps_(steps), scratch_(scratch.as(method.instruction.second)) {}

Pointer StagedWeights::place_of(Expr step, int piece, int vector) const {
  return scratch_ +
         ((step * method_.pieces() + piece) * method_.tile.vectors + vector) * method_.register_elements();
}

Pointer StagedWeights::extra_weights(int vector, Expr number) const {
  return place_of(steps_, 0, 0) +
         (number + method_.most_extra_steps(steps_) * vector) * method_.register_elements();
}

Pointer StagedWeights::extra_offsets(int vector) const {
  return extra_weights(method_.tile.vectors, 0).as(DType::i32) +
         (method_.most_extra_steps(steps_) + 1) * vector;
}

void StagedWeights::fill(const ConvertedWeights& weights) const {
  if (method_.instruction.saturates()) {
    for (int vector = 0; vector < method_.tile.vectors; ++vector) fill_without_saturation(weights, vector);
    return;
  }
  loop(0, steps_, [&](Expr step) {
    for (int piece = 0; piece < method_.pieces(); ++piece)
      for (int vector = 0; vector < method_.tile.vectors; ++vector)
        keep(weights.piece(step, piece, vector), step, piece, vector);
  });
}

Expr StagedWeights::keep(Expr weights, Expr step, int piece, int vector) const {
  place_of(step, piece, vector).store(weights);
  return weights;
}

void StagedWeights::fill_without_saturation(const ConvertedWeights& weights, int vector) const {
  const Var count(0);
  const auto append = [&](int number, Expr extra, Expr step, int piece) {
    extra_weights(vector, count + number).store(extra);
    (extra_offsets(vector) + (count + (1 + number))).store(step * method_.step + 4 * piece);
  };
  loop(0, steps_, [&](Expr step) {
    Exprs pieces;
    for (int piece = 0; piece < method_.pieces(); ++piece)
      pieces.push_back(weights.piece(step, piece, vector));
    const Expr is_split = may_saturate(pieces, method_.clips_rows ? largest_clipped_byte : UINT8_MAX);
    // The first two kinds split too often for a branch, which LLVM would make of a `select`.
    const auto without = [&](Expr whole, Expr part) {
      return whole ^ (part & in_register(filled(DType::i8, part.lanes(), -convert(is_split, DType::i8))));
    };
    if (method_.clips_rows) {
      place_of(step, 0, vector).store(pieces[0]);
      place_of(step, 1, vector).store(without(pieces[1], pieces[1]));
      append(0, pieces[1], step, 1);
      return count.set(count + convert(is_split, DType::i64));
    }
    if (pieces.size() == 1) {
      place_of(step, 0, vector).store(without(pieces[0], every_other(pieces[0], true)));
      append(0, every_other(pieces[0], true), step, 0);
      return count.set(count + convert(is_split, DType::i64));
    }
    for (int piece = 0; piece < std::ssize(pieces); ++piece)
      place_of(step, piece, vector).store(pieces[piece]);
    when(is_split, [&] {
      place_of(step, 0, vector).store(every_other(pieces[0], false));
      for (int half = 1; half < 2 * std::ssize(pieces); ++half)
        append(half - 1, every_other(pieces[half / 2], half % 2 == 1), step, half / 2);
      for (int piece = 1; piece < std::ssize(pieces); ++piece)
        place_of(step, piece, vector).store(filled(DType::i8, pieces[0].lanes(), 0));
      count.set(count + (2 * std::ssize(pieces) - 1));
    });
  });
  extra_offsets(vector).store(count);
}

Expr StagedWeights::piece(Expr step, int piece, int vector) const {
  return place_of(step, piece, vector).load_in_order(method_.register_elements());
}

void StagedWeights::for_each_extra_step(int vector, const std::function<void(Expr, Expr)>& visit) const {
  const Pointer offsets = extra_offsets(vector);
  loop(0, convert(offsets.load(), DType::i64), [&](Expr number) {
    const Expr weights = extra_weights(vector, number).load_in_order(method_.register_elements());
    visit(weights, convert((offsets + (number + 1)).load(), DType::i64));
  });
}

}  // namespace kiln::emit
