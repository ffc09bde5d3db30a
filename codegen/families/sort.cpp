// Sorting and top-k are one algorithm. Candidates collect in a pool. Whenever it is full, it is sorted
// and cut to the count that is wanted, and from then on only what beats its last key gets in. A pool that
// holds the whole row is sorted once; a small one soon turns away whole vectors.
//
//   turn the item's row into keys that compare as unsigned integers
//   until every key has been offered:
//     add to the pool the keys that beat its last, until it is full
//     sort the pool, by merging or by radix, and cut it to `count`
//   apply the epilogue to the pool's positions

#include "kiln/codegen/body/sort_keys.h"
#include "kiln/codegen/families/kernel.h"
#include "kiln/ir/primitives/ordered.h"

namespace kiln::emit {
namespace {

/// Keys with their positions, in one of two halves that the passes of a sort alternate between.
class Pool {
 public:
  Pool(Pointer keys, Pointer positions, Expr room)
      : keys_(keys), positions_(positions), room_(room), start_(Expr(0)), size_(Expr(0)) {}

  Expr size() const { return size_; }
  Expr last_key() const { return (keys_ + start_ + (size_ - 1)).load(); }
  Pointer positions() const { return positions_ + start_; }

  void append_if(Expr condition, Expr key, Expr position) const {
    put(start_ + size_, key, position);
    size_.set(size_ + convert(condition, DType::i64));
  }

  void keep_first_sorted(Expr count, const SortSchedule& schedule) const {
    when(
        provably_at_most(schedule.capacity, schedule.fewest_for_radix - 1)
            ? Expr(0)
            : size_ >= schedule.fewest_for_radix,
        [&] { sort_by_radix(); }, [&] { sort_by_merging(); });
    size_.set(lesser(size_, count));
  }

 private:
  void put(Expr slot, Expr key, Expr position) const {
    (keys_ + slot).store(key);
    (positions_ + slot).store(position);
  }

  /// A counting sort by each byte on which the keys differ, the lowest first.
  void sort_by_radix() const {
    constexpr int64_t bits = 8, digits = 1 << bits;
    const DType key_type = keys_.dtype();
    const auto for_each_slot = [&](const std::function<void(Expr slot, Expr key)>& visit) {
      loop(start_, start_ + size_, [&](Expr slot) { visit(slot, (keys_ + slot).load()); });
    };
    const Expr some_key = last_key();
    const Var differences(convert(0, key_type));
    for_each_slot([&](Expr /*slot*/, Expr key) { differences.set(differences | (key ^ some_key)); });

    const Pointer table = Pointer::on_stack(DType::i64, digits);
    loop(0, 8 * size_of(key_type), bits, [&](Expr shift) {
      const auto digit_of = [&](Expr key) {
        return convert(key >> convert(shift, key_type), DType::i64) & (digits - 1);
      };
      const auto count_up = [&](Expr key) {
        const Pointer entry = table + digit_of(key);
        const Expr before = entry.load();
        entry.store(before + 1);
        return before;
      };
      when(not_equal(digit_of(differences), 0), [&] {
        loop(0, digits, [&](Expr digit) { (table + digit).store(0); });
        for_each_slot([&](Expr /*slot*/, Expr key) { count_up(key); });
        const Var next(room_ - start_);
        loop(0, digits, [&](Expr digit) {
          const Expr count = (table + digit).load();
          (table + digit).store(next);
          next.set(next + count);
        });
        for_each_slot([&](Expr slot, Expr key) { put(count_up(key), key, (positions_ + slot).load()); });
        start_.set(room_ - start_);
      });
    });
  }

  void sort_by_merging() const {
    const Var run(Expr(1));
    loop_while([&] { return run < size_; },
               [&] {
                 const Expr length = run, from = start_, end = from + size_, shift = room_ - from * 2;
                 loop(from, end, length * 2, [&](Expr first) {
                   merge(first, lesser(first + length, end), lesser(first + length * 2, end), shift);
                 });
                 start_.set(from + shift);
                 run.set(length * 2);
               });
  }

  /// Has no branch on the keys, which would be mispredicted half the time. It looks one slot past `end`.
  void merge(Expr first, Expr middle, Expr end, Expr shift) const {
    const Var left(first), right(middle);
    loop(first, end, [&](Expr slot) {
      const Expr is_less = (keys_ + right).load() < (keys_ + left).load();
      const Expr takes_right = convert((left >= middle) | ((right < end) & is_less), DType::i64);
      const Expr source = left + ((right - left) & -takes_right);
      put(slot + shift, (keys_ + source).load(), (positions_ + source).load());
      left.set(left + (takes_right ^ 1));
      right.set(right + takes_right);
    });
  }

  Pointer keys_, positions_;
  Expr room_;
  Var start_, size_;
};

void select_first(const Pool& pool, Pointer keys, Dim length, Dim count, const SortSchedule& schedule) {
  const Var next(Expr(0));
  loop_while([&] { return next < length; },
             [&] {
               const Expr is_open = equal(pool.size(), 0);
               const Var bound(convert(0, keys.dtype()));
               when(~is_open, [&] { bound.set(pool.last_key()); });
               const auto admits = [&](Expr key) { return is_open | (key < bound); };
               const auto offer_vector = [&] {
                 const Expr first = next;
                 when(any(admits((keys + first).load({schedule.lanes}))), [&] {
                   loop(first, lesser(first + schedule.lanes, length), [&](Expr position) {
                     const Expr key = (keys + position).load();
                     pool.append_if(admits(key), key, position);
                   });
                 });
                 next.set(first + schedule.lanes);
               };
               loop_while([&] { return (next < length) & (pool.size() < schedule.capacity); }, offer_vector);
               pool.keep_first_sorted(count, schedule);
             });
}

}  // namespace

template <>
void emit_family(Kernel& kernel, const SortSchedule& schedule) {
  const Argsort& sort = *kernel.anchor().as<Argsort>();
  const Value* input = kernel.anchor().operand(0);
  const int64_t axis = sort.axes[0];
  const Dim length = input->shape()[axis], room = schedule.room();
  const Pointer positions = kernel.scratch(DType::i64);
  const Pointer pool_keys = (positions + 2 * room).as(schedule.key_type), keys = pool_keys + 2 * room;

  kernel.for_each_item([&](Expr item) {
    Index index = zero_index(input->rank());
    place(index, schedule.rows, item);
    const auto along_row = [&](Dim extent, const std::function<void(Expr, const Position&)>& visit) {
      vector_loop(
          0, extent, schedule.lanes,
          [&](Expr first, const Lanes& lanes) {
            index[axis] = first;
            visit(first, {index, axis, lanes});
          },
          known_remainder(extent, schedule.lanes));
    };
    along_row(length, [&](Expr first, const Position& at) {
      const Expr key = ascending_key(kernel.evaluate(input, at), schedule.key_type);
      (keys + first).store(sort.descending ? ~key : key, {schedule.lanes});
    });
    const Pool pool(pool_keys, positions, room);
    select_first(pool, keys, length, sort.count, schedule);
    along_row(sort.count, [&](Expr first, const Position& at) {
      kernel.finish(at, (pool.positions() + first).load(at.lanes));
    });
  });
}

}  // namespace kiln::emit
