#include "kiln/codegen/emit/control.h"

#include "kiln/codegen/emit/emitter.h"

namespace kiln::emit {

void when(Expr condition, const Block& then, const Block& otherwise) {
  const auto known = condition.known();
  if (!known) return emitter().branch(condition, then, otherwise);
  if (const Block& taken = *known != 0 ? then : otherwise) taken();
}

Expr computed_if(Expr condition, const std::function<Expr()>& compute, Expr fallback) {
  if (const auto known = condition.known())
    return *known != 0 ? splat(compute(), fallback.lanes()) : fallback;
  const Var result(fallback);
  when(condition, [&] { result.set(compute()); });
  return result;
}

void loop_while(const std::function<Expr()>& condition, const Block& body) {
  emitter().loop_while(condition, body);
}

void loop(Expr begin, Expr end, Expr step, const LoopBody& body) {
  if (const auto length = (end - begin).known(); length && step.known() && *length <= *step.known()) {
    if (*length > 0) body(begin);
    return;
  }
  const Var index(begin);
  loop_while([&] { return index.get() < end; },
             [&] {
               const Expr now = index;
               body(now);
               index.set(emitter().binary(Binary::add_index, now, step));
             });
}

void vector_loop(Expr begin, Expr end, int lanes, const std::function<void(Expr first, const Lanes&)>& body,
                 std::optional<int64_t> remainder) {
  const Expr left = lanes == 1 || remainder == 0 ? Expr(0) : (end - begin) & (lanes - 1);
  loop(begin, end - left, lanes, [&](Expr first) { body(first, {lanes}); });
  when(left > 0, [&] { body(end - left, {lanes, remainder ? Expr(*remainder) : left}); });
}

}  // namespace kiln::emit
