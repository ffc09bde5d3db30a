#include "kiln/passes/slicing/spell_out_rows.h"

#include "kiln/ir/primitives/rows.h"
#include "kiln/passes/rewrite.h"

namespace kiln::slicing {
namespace {

Value* spell_out(const Builder& build, const Normalize& op, Value* x) {
  Value* count =
      build.cast(build.add(Dims{DType::i64, {}, {product(pick(x->shape(), op.axes))}}), x->dtype());
  const auto mean_of = [&](Value* terms) {
    Value* sum = build.add(Reduce{Reduction::sum, op.axes}, {terms});
    return build.add(Fn::div, {sum, build.broadcast(count, sum->shape())});
  };
  if (op.centred) x = build.add(Fn::sub, {x, build.broadcast(mean_of(x), x->shape())});
  Value* variance = mean_of(build.add(Fn::mul, {x, x}));
  Value* deviation =
      build.add(Fn::sqrt, {build.add(Fn::add, {variance, build.filled(variance->type(), op.epsilon)})});
  Value* scale = build.add(Fn::div, {build.filled(variance->type(), 1), deviation});
  return build.add(Fn::mul, {x, build.broadcast(scale, x->shape())});
}

Value* spell_out(const Builder& build, const Softmax& op, Value* x) {
  x = build.add(Fn::sub, {x, build.broadcast(build.add(Reduce{Reduction::max, op.axes}, {x}), x->shape())});
  Value* powers = build.add(Fn::exp, {x});
  Value* sum = build.add(Reduce{Reduction::sum, op.axes}, {powers});
  return op.log ? build.add(Fn::sub, {x, build.broadcast(build.add(Fn::log, {sum}), x->shape())})
                : build.add(Fn::div, {powers, build.broadcast(sum, x->shape())});
}

}  // namespace

bool spans_positions(const Node& node, const LargestSizes& sizes) {
  constexpr double most_channels = 1 << 14;
  if (!node.as<Normalize>() && !node.as<Softmax>()) return false;
  const Ints& axes = *node.op().row_axes();
  const Dim length = product(pick(node.result()->shape(), axes));
  // Attention's scores have a free length too, and are sliced by their queries.
  return axes != Ints{node.result()->rank() - 1} || sizes(length) > most_channels ||
         (node.as<Normalize>() && !length.is_constant());
}

bool spell_out_rows(Graph& graph, const std::function<bool(const Node&)>& is_chosen) {
  return rewrite(graph, [&](const Builder& build, const Node& node) -> Value* {
    if (!is_chosen(node)) return nullptr;
    const DType dtype = node.result()->dtype();
    Value* x = build.cast(node.operand(0), is_half(dtype) ? DType::f32 : dtype);
    return build.cast(node.as<Softmax>() ? spell_out(build, *node.as<Softmax>(), x)
                                         : spell_out(build, *node.as<Normalize>(), x),
                      dtype);
  });
}

}  // namespace kiln::slicing
