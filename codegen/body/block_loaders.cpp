#include "kiln/codegen/body/block_loaders.h"

#include "kiln/codegen/emit/bits.h"
#include "kiln/codegen/emit/control.h"
#include "kiln/codegen/emit/vectors.h"
#include "kiln/ir/primitives/packing.h"

namespace kiln::emit {
namespace {

/// No run of codes and no group is shorter, apart from the fields of single bits in order.
constexpr int most_lanes = 16;

/// `count` consecutive integers from a multiple of `count` on, as i32.
Expr load_integers(const PackedIntegers& list, Pointer block, Expr first, int count) {
  Expr stored = filled(DType::i32, count, 0);
  for (const BitField& field : list.fields()) {
    const Expr is_covered = (first >= field.first) & (first < field.first + field.count);
    const Expr item = select(is_covered, first, field.first);
    const Pointer bytes = block + convert(field.byte_of(item), index_type());
    Expr shift = convert(field.shift_of(item), DType::i32);
    const bool is_bit_string = field.run < count;
    if (is_bit_string) shift = shift + lane_numbers(count, DType::i32) * field.bits;
    const Expr loaded = !is_bit_string ? bytes.load({count})
                        : count <= 8   ? bytes.load()
                                       : regroup(bytes.load({2}), DType::u16);
    stored = stored |
             select(is_covered, (convert(loaded, DType::i32) >> shift & field.mask()) << field.position, 0);
  }
  return (list.is_signed ? stored ^ list.zero : stored) - list.zero;
}

/// `count` consecutive numbers from a multiple of `count` on.
Expr load_aligned(Pointer blocks, Expr offset, int count) {
  if (count > most_lanes) {
    const Expr low = load_aligned(blocks, offset, count / 2);
    return concatenate(low, load_aligned(blocks, offset + count / 2, count / 2));
  }
  const BlockFormat& format = block_format(blocks.dtype());
  const auto [number, within] = split_index(offset, format.numbers);
  const Pointer block = (blocks + number).as(DType::u8);
  const Expr first = convert(within, DType::u32), group = first / format.group;
  const auto scaled = [&](int start, const PackedIntegers& list) {
    const Expr bytes = (block + start).load({static_cast<int>(size_of(format.scale_type))});
    const Expr factor = from_bits(regroup(bytes, stored_type(format.scale_type)), format.scale_type);
    return list.exists() ? factor * convert(load_integers(list, block, group, 1), DType::f32) : factor;
  };
  Expr levels = load_integers(format.codes, block, first, count);
  if (!format.levels.empty()) levels = look_up(format.levels, convert(levels, DType::u8));
  const Expr numbers = scaled(format.d, format.scales) * convert(levels, DType::f32);
  if (!format.m) return numbers;
  return format.minima.exists() ? numbers - scaled(*format.m, format.minima)
                                : numbers + scaled(*format.m, {});
}

/// Moves the bits at `from` to `to`, and leaves the others to be masked off.
Expr moved(Expr bits, Expr from, int to) {
  const auto known = from.known();
  if (!known) return bits >> convert(from, bits.dtype()) << to;
  return *known >= to ? bits >> (*known - to) : bits << (to - *known);
}

}  // namespace

Expr load_numbers(Pointer blocks, Expr offsets, const Lanes& lanes, bool are_consecutive) {
  if (offsets.lanes() == 1) return load_aligned(blocks, offsets, 1);
  const Expr first = lane(offsets, 0), active = lesser(lanes.active.value_or(lanes.count), lanes.count);
  const Var numbers(filled(DType::f32, lanes.count, 0));
  when(
      are_consecutive ? equal(first & (lanes.count - 1), 0) & (active > 0) : Expr(0),
      [&] { numbers.set(select(lanes.mask(), load_aligned(blocks, first, lanes.count), 0)); },
      [&] {
        const Pointer decoded = Pointer::on_stack(DType::f32, lanes.count);
        decoded.store(numbers);
        loop(0, active, [&](Expr i) { (decoded + i).store(load_aligned(blocks, lane(offsets, i), 1)); });
        numbers.set(decoded.load({lanes.count}));
      });
  return numbers;
}

Expr load_packed_block(Pointer row, Expr column) {
  const Pointer block = Pointer::on_stack(row.dtype(), 1);
  for (const Cell& cell : cells_of(row.dtype()))
    (block.as(DType::u8) + cell.start)
        .store((row.as(DType::u8) + cell.start * panel_width + column * cell.bytes).load({cell.bytes}));
  return block.load();
}

PanelRow::PanelRow(Pointer blocks, Expr first_column, int lanes)
    : blocks_(blocks), format_(block_format(blocks.dtype())), first_column_(first_column), lanes_(lanes) {}

Expr PanelRow::cell(Expr start, DType dtype) const {
  return ((blocks_.as(DType::u8) + convert(start, index_type()) * panel_width).as(dtype) + first_column_)
      .load({lanes_});
}

Expr PanelRow::codes(Expr first) const {
  first = convert(first, DType::u32);
  constexpr int each_byte = 0x01010101, bits_to_bytes = 0x00204081;
  Expr codes = filled(DType::u32, lanes_, 0);
  for (const BitField& field : format_.codes.fields()) {
    const Expr bits =
        field.run == 1 ? (cell(field.start, DType::u32) >> first & 15) * (bits_to_bytes << field.position)
                       : moved(cell(field.byte_of(first), DType::u32), field.shift_of(first), field.position);
    codes = codes | (bits & int64_t{each_byte} * (field.mask() << field.position));
  }
  const Expr bytes = regroup(codes, DType::u8);
  if (format_.levels.empty()) return format_.codes.is_signed ? bytes ^ 128 : bytes;
  std::vector<int8_t> raised;
  for (const int8_t level : format_.levels) raised.push_back(static_cast<int8_t>(level ^ 128));
  return reinterpret(look_up(raised, bytes), DType::u8);
}

Expr PanelRow::integer(const PackedIntegers& list, Expr item) const {
  item = convert(item, DType::u32);
  if (list.is_signed)
    return convert(convert(cell(list.fields()[0].byte_of(item), DType::i8), DType::i32), DType::f32);
  Expr stored = filled(DType::i32, lanes_, 0);
  for (const BitField& field : list.fields()) {
    const Expr is_covered = in_range(item - field.first, field.count);
    if (is_covered.known() == 0) continue;
    const Expr within = select(is_covered, item, field.first);
    const Expr bytes = convert(cell(field.byte_of(within), DType::u8), DType::i32);
    stored =
        stored |
        select(is_covered,
               moved(bytes, field.shift_of(within), field.position) & (field.mask() << field.position), 0);
  }
  return convert(stored - list.zero, DType::f32);
}

Expr PanelRow::scale(Expr group) const {
  const Expr d = cell(format_.d, format_.scale_type);
  return format_.scales.exists() ? d * integer(format_.scales, group) : d;
}

Expr PanelRow::offset(Expr group) const {
  const Expr m = cell(*format_.m, format_.scale_type);
  return format_.minima.exists() ? -m * integer(format_.minima, group) : m;
}

}  // namespace kiln::emit
