// Non-maximum suppression. A workgroup has a row, and each invocation every workgroup-size'th box of it. Only
// a box's owner touches its state, so the scratch needs no barrier.
//
//   until the limit is reached, take the first box that is still a candidate:
//     each invocation drops those of its own that overlap that box, and offers the first that is left

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/shaders/team.h"

namespace kiln::emit {
namespace {

constexpr int dropped = 0, candidate = 1, taken = 2;

/// In the same steps as the primitive, since a ratio that rounds another way takes other boxes.
Expr intersection_over_union(Expr a, Expr b) {
  const auto low = [](Expr box) { return some_lanes(box, 0, 2); };
  const auto high = [](Expr box) { return some_lanes(box, 2, 2); };
  const auto area = [](Expr sides) { return lane(sides, 0) * lane(sides, 1); };
  const Expr shared = area(greater(0, lesser(high(b), high(a)) - greater(low(b), low(a))));
  return shared / (area(high(a) - low(a)) + area(high(b) - low(b)) - shared);
}

}  // namespace

template <>
void emit_shader(const Shader& shader, const SuppressionShader& /*schedule*/) {
  const Node& anchor = shader.anchor();
  const Dim length = anchor.result()->shape()[1];
  const Team team(shader, {invocation_count()});
  const Expr row = shader.workgroup(), overlap = shader.evaluate(anchor.operand(3), {});
  const auto within_row = [&](Expr count) {
    return convert(greater(lesser(count, as_i64(length)), 0), index_type());
  };
  const Expr count = within_row(shader.evaluate(anchor.operand(1), {{row}}));
  const Pointer states = shader.scratch(DType::i32) + row * length;
  const auto box = [&](Expr number) {
    return splat(shader.evaluate(anchor.operand(0), {{row, number, 0}, 2, {4}}), 4);
  };
  const auto for_each_own = [&](Expr end, const LoopBody& visit) {
    loop(team.member(), end, team.size(), visit);
  };

  for_each_own(length,
               [&](Expr number) { (states + number).store(select(number < count, candidate, dropped)); });
  const Var next(0), room(within_row(shader.evaluate(anchor.operand(2), {})));
  loop_while([&] { return (next.get() < count) & (room.get() > 0); },
             [&] {
               const Expr latest = box(next);
               const Var first_left(count);
               for_each_own(count, [&](Expr number) {
                 when(equal((states + number).load(), candidate), [&] {
                   const Expr overlaps = intersection_over_union(box(number), latest) > overlap;
                   const Expr state =
                       select(equal(number, next), taken, select(overlaps, dropped, candidate));
                   (states + number).store(state);
                   first_left.set(select(equal(state, candidate), lesser(number, first_left), first_left));
                 });
               });
               next.set(team.total(first_left, lesser));
               room.set(room - 1);
             });
  for_each_own(length,
               [&](Expr number) { shader.finish({{row, number}}, equal((states + number).load(), taken)); });
}

}  // namespace kiln::emit
