// Scatter, without atomics, whose order would change the bits of a sum from run to run.
//
//   a short list of indices: one invocation applies its values in turn
//   a long one is sorted; of some equal indices, the invocation at the last stores its value, or the one at
//     the first combines them all in turn

#include "kiln/ir/primitives/scatter.h"

#include "kiln/codegen/body/reduction.h"
#include "kiln/codegen/shaders/sorter.h"

namespace kiln::emit {
namespace {

class Scattering {
 public:
  Scattering(const Shader& shader, const ScatterShader& schedule)
      : shader_(shader), schedule_(schedule), node_(*shader.body().scatter), op_(*node_.as<Scatter>()) {}

  void emit_unsorted() const {
    shader_.for_each_item(trip_count(schedule_.lists) * trip_count(schedule_.across), [&](Expr item) {
      const auto split = split_index(item, trip_count(schedule_.across));
      loop(0, trip_count(schedule_.in_order), [&](Expr step) {
        const Index index = index_at(split.first, step, split.second);
        apply(index, target_at(index));
      });
    });
  }

  void emit_sorted(const SortShader& sort) const {
    const Sorter sorter(shader_, sort.sorting);
    if (sorter.emit(sort.stage, [&](Expr list, Expr step) { return target_at(index_at(list, step, 0)); }))
      return;
    const Dim length = sort.sorting.length;
    shader_.for_each_item(sort.sorting.rows * length * trip_count(schedule_.across), [&](Expr item) {
      const auto outer = split_index(item, trip_count(schedule_.across)),
                 inner = split_index(outer.first, length);
      const Expr list = inner.first, target = sorter.key(list, inner.second);
      const auto names_target = [&](Expr rank) {
        return computed_if(
            in_range(rank, length), [&] { return equal(sorter.key(list, rank), target); },
            convert(0, DType::boolean));
      };
      const auto apply_at = [&](Expr rank) {
        apply(index_at(list, sorter.position(list, rank), outer.second), target);
      };
      if (!op_.combines) {
        when(~names_target(inner.second + 1), [&] { apply_at(inner.second); });
        return;
      }
      const Var rank(inner.second);
      when(~names_target(rank - 1), [&] {
        loop_while([&] { return names_target(rank); },
                   [&] {
                     apply_at(rank);
                     rank.set(rank + 1);
                   });
      });
    });
  }

 private:
  static constexpr int64_t nowhere = UINT32_MAX;

  Index index_at(Expr list, Expr step, Expr across) const {
    Index index = zero_index(std::ssize(op_.map.shape));
    place(index, schedule_.lists, list);
    place(index, schedule_.in_order, step);
    place(index, schedule_.across, across);
    return index;
  }

  /// A u32, which is `nowhere` for an index that has failed the run.
  Expr target_at(const Index& index) const {
    const Expr given = shader_.evaluate(node_.operand(1), {index});
    const Expr is_good = (given < as_i64(op_.limit)) & (given >= as_i64(op_.wraps ? -op_.limit : 0));
    return select(is_good, convert(shader_.checked_index(node_, given, op_.limit, op_.wraps), DType::u32),
                  nowhere);
  }

  void apply(const Index& index, Expr target) const {
    when(not_equal(target, nowhere), [&] {
      const Pointer element =
          shader_.output() + offset_of(op_.map, index) + convert(target, index_type()) * op_.stride;
      const Expr value = shader_.evaluate(node_.operand(2), {index});
      element.store(op_.combines ? combining(op_.reduction)(element.load(), value) : value);
    });
  }

  const Shader& shader_;
  const ScatterShader& schedule_;
  const Node& node_;
  const Scatter& op_;
};

}  // namespace

template <>
void emit_shader(const Shader& shader, const ScatterShader& schedule) {
  const Scattering scattering(shader, schedule);
  schedule.sort ? scattering.emit_sorted(*schedule.sort) : scattering.emit_unsorted();
}

}  // namespace kiln::emit
