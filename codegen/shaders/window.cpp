// Pools and depthwise convolutions. An invocation has up to four channels of one pixel of the result.
//
//   for each tap that is not in the padding: combine the input there, or add its product with the filter

#include "kiln/codegen/shaders/shader.h"
#include "kiln/codegen/shaders/taps.h"
#include "kiln/codegen/shaders/total.h"

namespace kiln::emit {

template <>
void emit_shader(const Shader& shader, const WindowShader& schedule) {
  const Node& anchor = shader.anchor();
  const auto* pool = anchor.as<Pool>();
  const Window& window = pool ? pool->window : anchor.as<Conv>()->window;
  const Shape& shape = anchor.result()->shape();
  const int64_t channels = anchor.result()->rank() - 1, taps = product(window.size);
  const Dim vectors = floor_div(shape.back(), schedule.lanes);
  shader.for_each_item(product(part(shape, 0, -1)) * vectors, [&](Expr item) {
    const auto [pixel, vector] = split_index(item, vectors);
    Position at{zero_index(channels + 1), channels, {schedule.lanes}};
    place(at.index, leading_loops(shape, channels), pixel);
    at.index.back() = vector * schedule.lanes;
    const auto weights = [&](Expr tap) {
      Index index = zero_index(channels + 1);
      place(index, leading_loops(anchor.operand(1)->shape(), channels), tap);
      index.back() = at.index.back();
      return shader.evaluate(anchor.operand(1), {index, channels, at.lanes});
    };
    const Total total(pool ? pool->reduction : Reduction::sum, anchor.result()->dtype(), schedule.lanes,
                      taps);
    loop(0, taps, [&](Expr number) {
      const Tap tap(window, anchor.operand(0)->shape(), at.index, number);
      when(tap.is_inside, [&] {
        const Expr input = shader.evaluate(anchor.operand(0), {tap.index, channels, at.lanes});
        total.add(pool ? input : input * weights(number));
      });
    });
    shader.finish(at, total.get());
  });
}

}  // namespace kiln::emit
