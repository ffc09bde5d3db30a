// One stage of Stockham's algorithm. Stages alternate between two halves of the scratch.
//
//   an invocation sums `radix` points of the last stage, each turned by a root of unity

#include "kiln/ir/primitives/fourier.h"

#include "kiln/codegen/math/functions.h"
#include "kiln/codegen/shaders/shader.h"

namespace kiln::emit {
namespace {

/// The real and the imaginary part of `exp(2 pi i step / period)`. Whole quarter turns are exact. A table
/// would cost a load for each, with no two invocations at the same place.
Expr root_of_unity(Expr step, int64_t period, DType dtype) {
  const Expr quarters = split_index(step * 8 + period, 2 * period).first;
  const Expr half_turns = convert(step * 4 - quarters * period, dtype) / (2 * period);
  const Expr sine = sine_of_half_turns(half_turns), cosine = sqrt(1 - sine * sine);
  const Expr root = select(equal(quarters & 1, 0), vector_of({cosine, sine}), vector_of({-sine, cosine}));
  return select(equal(quarters & 2, 0), root, -root);
}

}  // namespace

template <>
void emit_shader(const Shader& shader, const FourierShader& schedule) {
  const Fourier& op = *shader.anchor().as<Fourier>();
  const Value* input = shader.anchor().operand(0);
  const Shape& shape = input->shape();
  const DType dtype = input->dtype();
  const int64_t axis = input->rank() - 2, length = shape[axis].constant();
  const Ints radices = length == 1 ? Ints{1} : *Fourier::radices_of(length);
  const int stage = schedule.stage;
  const int64_t radix = radices[stage], done = product(part(radices, 0, stage)), rest = length / done / radix;
  const Dim points = product(part(shape, 0, -1));

  shader.for_each_item(points, [&](Expr item) {
    const auto of_item = split_index(item, length), of_point = split_index(of_item.second, rest);
    const Expr signal = of_item.first, frequency = of_point.first;
    const auto in_scratch = [&](int after_stage, Expr point) {
      return shader.scratch(dtype) + (Expr(points * (after_stage % 2)) + signal * length + point) * 2;
    };
    Index index = zero_index(input->rank());
    place(index, leading_loops(shape, axis), signal);
    const auto read = [&](Expr point) {
      if (stage > 0) return in_scratch(stage - 1, point).load({2});
      index[axis] = point;
      if (shape.back() == 2) return splat(shader.evaluate(input, {index, axis + 1, {2}}), 2);
      return vector_of({shader.evaluate(input, {index}), convert(0, dtype)});
    };
    const Expr first = split_index(frequency, done).second * (radix * rest) + of_point.second;
    const Var sum(read(first));
    loop(1, radix, [&](Expr term) {
      const Expr x = read(first + term * rest);
      const Expr root =
          root_of_unity(split_index(frequency * term, done * radix).second, done * radix, dtype);
      const Expr turned =
          op.inverse ? vector_of({-lane(x, 1), lane(x, 0)}) : vector_of({lane(x, 1), -lane(x, 0)});
      sum.set(sum + multiply_add(x, lane(root, 0), turned * lane(root, 1)));
    });
    if (stage + 1 < std::ssize(radices)) return in_scratch(stage, of_item.second).store(sum);
    index[axis] = of_item.second;
    when(index[axis] < shader.anchor().result()->shape()[axis],
         [&] { shader.finish({index, axis + 1, {2}}, op.inverse ? sum / length : sum.get()); });
  });
}

}  // namespace kiln::emit
