// Kernels that are one pointwise expression.
//
//   an invocation evaluates and stores four neighbouring elements, or those at the edge one by one
//
// If it reads transposed views, a workgroup first turns a square of each in shared memory.

#include "kiln/codegen/shaders/shader.h"

namespace kiln::emit {

template <>
void emit_shader(const Shader& shader, const MapShader& schedule) {
  const Loop& inner = schedule.inner;
  const int lanes = schedule.lanes;
  const Dim vectors = ceil_div(inner.extent, lanes);
  shader.for_each_item(trip_count(schedule.outer) * vectors, [&](Expr item) {
    const auto [trip, vector] =
        schedule.outer.empty() ? std::pair(Expr(0), item) : split_index(item, vectors);
    Index index = zero_index(shader.body().result->rank());
    place(index, schedule.outer, trip);
    const auto finish = [&](Expr first, int count) {
      if (inner.axis >= 0) index[inner.axis] = first;
      shader.finish({index, inner.axis, {count}}, Shader::Known{});
    };
    const Expr first = vector * lanes;
    when(
        is_multiple(inner.extent, lanes) ? Expr(1) : first + lanes <= inner.extent,
        [&] { finish(first, lanes); },
        [&] { loop(first, inner.extent, [&](Expr position) { finish(position, 1); }); });
  });
}

template <>
void emit_shader(const Shader& shader, const TransposingShader& schedule) {
  constexpr int side = TransposingShader::side;
  // One more than the side, so that a column lies in as many banks as a row.
  constexpr int pitch = side + 1;
  const Loop &inner = schedule.inner, &across = schedule.across;
  const auto [rest, inner_square] = split_index(shader.workgroup(), divide_up(inner.extent, side));
  const auto [trip, across_square] = split_index(rest, divide_up(across.extent, side));
  const Expr first_inner = inner_square * side, first_across = across_square * side;
  Index index = zero_index(shader.body().result->rank());
  place(index, schedule.outer, trip);

  // Neighbouring invocations take neighbours along one loop or the other.
  const auto for_each_element = [&](bool along_inner, const std::function<void(Expr slot)>& visit) {
    loop(0, side * side / invocation_count(), [&](Expr step) {
      auto [x, y] = split_index(step * invocation_count() + shader.invocation(), side);
      if (along_inner) std::swap(x, y);
      index[inner.axis] = first_inner + x;
      index[across.axis] = first_across + y;
      const Expr slot = x * pitch + y;
      when((index[inner.axis] < inner.extent) & (index[across.axis] < across.extent), [&] { visit(slot); });
    });
  };
  std::vector<std::pair<const Value*, Pointer>> squares;
  for (const Value* view : transposed_views(shader.body(), inner))
    squares.emplace_back(view, shared_array(view->dtype(), side * pitch));
  for_each_element(/*along_inner=*/false, [&](Expr slot) {
    for (const auto& [view, square] : squares) (square + slot).store(shader.evaluate(view, {index}));
  });
  barrier();
  for_each_element(/*along_inner=*/true, [&](Expr slot) {
    Shader::Known given;
    for (const auto& [view, square] : squares) given.emplace(view, (square + slot).load());
    shader.finish({index}, std::move(given));
  });
}

}  // namespace kiln::emit
