#include "kiln/codegen/families/products/staged_rows.h"

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/llvm/instructions.h"
#include "kiln/ir/primitives/widen.h"

namespace kiln::emit {
namespace {

constexpr int most_slots = 8;

/// Covers a length with whole vectors, and then ever shorter ones, since few CPUs can mask narrow lanes.
void for_each_piece(Expr length, int lanes, const std::function<void(Expr first, int count)>& visit) {
  loop(0, length & -lanes, lanes, [&](Expr first) { visit(first, lanes); });
  for (int count = lanes / 2; count > 0; count /= 2)
    when(not_equal(length & count, 0), [&] { visit(length & -2 * count, count); });
}

}  // namespace

StagedRows::StagedRows(const Kernel& kernel, const StagedProductSchedule& schedule,
                       const ProductMethod& method, Index batch, Expr group)
    : kernel_(kernel),
      schedule_(schedule),
      method_(method),
      rows_(kernel, 1),
      batch_(std::move(batch)),
      group_(group),
      initial_sums_(Pointer::on_stack(DType::i32, method.tile.rows)),
      excess_count_(0) {}

Pointer StagedRows::start(Expr slot, Expr row) const {
  if (!method_.stages_rows) return rows_.start(batch_, group_, row);
  return (kernel_.scratch(DType::u8) + slot * schedule_.row_bytes).as(method_.instruction.first);
}

Expr StagedRows::initial_sum(Expr slot) const { return raises_weights() ? (initial_sums_ + slot).load() : 0; }

void StagedRows::fill(Expr first, Expr count) const {
  excess_count_.set(0);
  loop(0, count, [&](Expr slot) {
    if (method_.stages_rows)
      rows_.for_each_tap(batch_, group_, {first + slot},
                         [&](const std::vector<Pointer>& sources, Expr offset) {
                           copy(rows_.depth_loops(), sources.front(), slot, offset);
                         });
    if (raises_weights()) (initial_sums_ + slot).store(sum_of(start(slot, first + slot)) * -128);
  });
  // A tile that is lower than its registers multiplies the spare slots too. Stale floats might be slow.
  if (!method_.stages_rows || !is_float(method_.sum_type())) return;
  loop(count, method_.tile.rows - 2, [&](Expr slot) {
    for_each_piece(schedule_.sizes.depth, method_.tile.lanes, [&](Expr at, int lanes) {
      (start(slot, 0) + at).store(filled(method_.sum_type(), lanes, 0));
    });
  });
}

void StagedRows::copy(const Loops& loops, Pointer from, Expr slot, Expr offset) const {
  if (loops.empty()) return put(from.load(), slot, offset);
  const Dim stride = rows_.stride_of(loops.front());
  if (const Loops inner = part(loops, 1); !inner.empty())
    return loop(0, loops.front().extent,
                [&](Expr i) { copy(inner, from + i * stride, slot, offset + i * trip_count(inner)); });
  const int lanes = method_.clips_rows ? 4 * method_.tile.lanes
                    : stride == 1
                        ? 2 * cpu().vector_bytes / static_cast<int>(size_of(method_.instruction.first))
                        : 4;
  for_each_piece(loops.front().extent, lanes, [&](Expr at, int count) {
    put(splat((from + at * stride).load({count}, stride), count), slot, offset + at);
  });
}

void StagedRows::put(Expr elements, Expr slot, Expr offset) const {
  const Pointer place = start(slot, 0) + offset;
  if (!method_.clips_rows) return place.store(elements);
  place.store(elements & largest_clipped_byte);
  // A branch here could not be predicted, so each piece gets an entry, which only counts if it has an excess.
  const Expr large = lane_bits(reinterpret(elements, DType::i8) < 0);
  excess(excess_count_).store(offset * most_slots + slot);
  (excess(excess_count_) + 1).store(large);
  excess_count_.set(excess_count_ + convert(not_equal(large, 0), DType::i64));
}

Pointer StagedRows::excess(Expr number) const {
  return (kernel_.scratch(DType::u8) + schedule_.excess_offset() + number * ProductMethod::excess_bytes)
      .as(DType::i64);
}

void StagedRows::for_each_excess(const std::function<void(Expr, Expr, Expr)>& visit) const {
  if (!method_.clips_rows) return;
  loop(0, excess_count_, [&](Expr number) {
    const auto [first, slot] = split_index(excess(number).load(), most_slots);
    for_each_set_bit((excess(number) + 1).load(), [&, first = first, slot = slot](Expr byte) {
      const Expr word = convert(largest_clipped_byte + 1, DType::u32) << convert(8 * (byte & 3), DType::u32);
      visit(slot, first + (byte & -4), regroup(splat(word, method_.tile.lanes), DType::u8));
    });
  });
}

Expr StagedRows::sum_of(Pointer bytes) const {
  const int lanes = method_.tile.lanes;
  const Var whole(filled(DType::i32, lanes, 0)), rest(convert(0, DType::i32));
  for_each_piece(schedule_.sizes.depth, 4 * lanes, [&](Expr at, int count) {
    const Expr piece = (bytes + at).load({count});
    if (count == 4 * lanes)
      whole.set(add_products(method_.instruction, whole, piece, filled(DType::u8, count, 1)));
    else
      rest.set(rest + reduce_lanes(convert(piece, DType::i32), std::plus{}));
  });
  return reduce_lanes(whole, std::plus{}) + rest;
}

}  // namespace kiln::emit
