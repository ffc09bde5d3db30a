// Decision trees. A team has one row, one group of trees and a few of the numbers in a leaf.
//
//   each member walks every team-size'th tree to its leaf, and combines the leaves
//   the team combines their totals

#include "kiln/ir/primitives/forest.h"

#include "kiln/codegen/shaders/team.h"
#include "kiln/codegen/shaders/total.h"

namespace kiln::emit {

template <>
void emit_shader(const Shader& shader, const ForestShader& schedule) {
  const Node& anchor = shader.anchor();
  const Reduction reduction = anchor.as<Forest>()->reduction;
  const Value *rows = anchor.operand(0), *nodes = anchor.operand(1), *leaves = anchor.operand(2),
              *trees = anchor.operand(3);
  const Shape& shape = anchor.result()->shape();
  const Dim leaf_count = leaves->shape()[0], tree_count = trees->shape()[1], width = shape[2];

  const Team team(shader, schedule.team);
  const auto outer =
      split_index(shader.workgroup() * team.count() + team.number(), ceil_div(width, schedule.lanes));
  const auto inner = split_index(outer.first, shape[1]);
  const Expr row = inner.first, group = inner.second, first = outer.second * schedule.lanes,
             exists = row < shape[0];
  const Lanes lanes = is_multiple(width, schedule.lanes) ? Lanes{schedule.lanes}
                                                         : Lanes::first(Expr(width) - first, schedule.lanes);

  const Total total(reduction, leaves->dtype(), schedule.lanes, ceil_div(tree_count, team.size()));
  loop(team.member(), select(exists, Expr(tree_count), 0), team.size(), [&](Expr tree) {
    const Var node(shader.evaluate(trees, {{group, tree, 0}}));
    loop_while([&] { return node.get() >= 0; },
               [&] {
                 const Expr fields =
                     splat(shader.evaluate(nodes, {{node + leaf_count, 0}, 1, {Forest::field_count}}),
                           Forest::field_count);
                 const auto field = [&](Forest::Field which) { return lane(fields, int{which}); };
                 const Expr value =
                     shader.evaluate(rows, {{row, convert(field(Forest::column), index_type())}});
                 node.set(select(value <= reinterpret(field(Forest::threshold), value.dtype()),
                                 field(Forest::at_most), field(Forest::otherwise)));
               });
    total.add(shader.evaluate(leaves, {{node + leaf_count, first}, 1, lanes}));
  });
  const Expr result = team.total(total.get(), combining(reduction));
  when(exists & equal(team.member(), 0), [&] { shader.finish({{row, group, first}, 2, lanes}, result); });
}

}  // namespace kiln::emit
