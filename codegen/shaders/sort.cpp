// A stable merge sort in which every key finds its own place, so that each has an invocation throughout.
//
//   runs:    a key's rank in its run is how many of the run's keys, in shared memory, come before it
//   merge:   in each round, a key adds its rank in the neighbouring run, by binary search
//   result:  an invocation for each position that is wanted

#include "kiln/codegen/body/sort_keys.h"
#include "kiln/codegen/shaders/sorter.h"
#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::emit {

bool Sorter::emit(SortShader::Stage stage, const KeyAt& key_at) const {
  if (stage == SortShader::Stage::runs) rank_runs(key_at);
  if (stage == SortShader::Stage::merge) merge_runs();
  return stage != SortShader::Stage::result;
}

void Sorter::rank_runs(const KeyAt& key_at) const {
  const int run = sorting_.run;
  const auto split = split_index(shader_.item(), divide_up(sorting_.length, run) * run);
  const Expr row = split.first, position = split.second, own = position & (run - 1), first = position - own;
  const Expr exists = (row < sorting_.rows) & (position < sorting_.length);
  const Pointer run_keys = shared_array(sorting_.key, invocation_count()) + (shader_.invocation() - own);
  const Expr key = computed_if(exists, [&] { return key_at(row, position); }, convert(0, sorting_.key));
  (run_keys + own).store(key);
  barrier();
  when(exists, [&] {
    const Var rank(first);
    loop(0, lesser(Expr(sorting_.length) - first, run), [&](Expr i) {
      const Expr other = (run_keys + i).load();
      rank.set(rank + convert((other < key) | (equal(other, key) & (i < own)), index_type()));
    });
    (keys(0, row) + rank).store(key);
    (positions(0, row) + rank).store(position);
  });
}

void Sorter::merge_runs() const {
  shader_.for_each_item(sorting_.rows * sorting_.length, [&](Expr item) {
    const auto split = split_index(item, sorting_.length);
    const Expr row = split.first, rank = split.second, half = shader_.round() & 1,
               run = sorting_.run << shader_.round();
    const Expr first = rank & -run, neighbour = first ^ run, key = (keys(half, row) + rank).load();
    const Var low(neighbour), high(lesser(neighbour + run, sorting_.length));
    loop_while([&] { return low.get() < high; },
               [&] {
                 const Expr middle = (low + high) >> 1, other = (keys(half, row) + middle).load();
                 const Expr comes_first = (other < key) | (equal(other, key) & (neighbour < first));
                 low.set(select(comes_first, middle + 1, low));
                 high.set(select(comes_first, high, middle));
               });
    const Expr merged = lesser(first, neighbour) + (rank - first) + (low - neighbour);
    (keys(half ^ 1, row) + merged).store(key);
    (positions(half ^ 1, row) + merged).store((positions(half, row) + rank).load());
  });
}

Expr Sorter::final_half() const {
  Expr half = 0;
  for (int round = 0; round < sorting_.merges; ++round)
    half = half ^ convert(Expr(sorting_.length) > (sorting_.run << round), index_type());
  return half;
}

template <>
void emit_shader(const Shader& shader, const SortShader& schedule) {
  const Argsort& argsort = *shader.anchor().as<Argsort>();
  const Value* input = shader.anchor().operand(0);
  const auto position_in = [&](Expr row, Expr position) {
    Loops rows;
    for (const int64_t axis : other_axes(argsort.axes, input->rank()))
      rows.push_back({axis, input->shape()[axis]});
    Position at{zero_index(input->rank())};
    place(at.index, rows, row);
    at.index[argsort.axes[0]] = position;
    return at;
  };
  const auto key_at = [&](Expr row, Expr position) {
    const Expr key = ascending_key(shader.evaluate(input, position_in(row, position)), schedule.sorting.key);
    return argsort.descending ? ~key : key;
  };
  const Sorter sorter(shader, schedule.sorting);
  if (sorter.emit(schedule.stage, key_at)) return;
  shader.for_each_item(schedule.sorting.rows * argsort.count, [&](Expr item) {
    const auto [row, rank] = split_index(item, argsort.count);
    shader.finish(position_in(row, rank), convert(sorter.position(row, rank), DType::i64));
  });
}

}  // namespace kiln::emit
