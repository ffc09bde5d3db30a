#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/operators/extremes.h"
#include "kiln/capture/ops.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// The axes were an attribute before the opset `Since`.
template <Tensor (*Function)(const Operand&, const Axes&, bool), int64_t Since = 18>
Results reduction(Call& node) {
  const Ints axes = node.moved_ints("axes", 1, Since).value_or(Ints());
  const bool takes_all = !node.flag("noop_with_empty_axes") && axes.empty();
  return cast(Function(node[0], takes_all ? Axes() : Axes(axes), node.flag("keepdims", true)),
              node[0].dtype());
}

Tensor mean_in_type(const Operand& x, const Axes& axes, bool keepdims) {
  if (is_float(x.dtype())) return mean(x, axes, keepdims);
  return trunc_divide(sum(x, axes, keepdims), max(product(pick(x.shape(), axes.of(x))), 1));
}

/// Before opset 13, a row is all the axes from `axis` on.
template <Tensor (*Function)(const Operand&, int64_t)>
Results over_rows(Call& node) {
  const Tensor x = node[0];
  if (node.opset() >= 13) return Function(x, node.integer("axis", -1));
  return reshape(Function(flatten(x, node.integer("axis", 1)), -1), x.shape());
}

/// f32 would not hold every digit of an integer result.
template <Tensor (*Function)(const Operand&, const Axes&, bool)>
Tensor with_integers_in_f64(const Operand& x, const Axes& axes, bool keepdims) {
  return Function(is_float(x.dtype()) ? Tensor(x) : cast(x, DType::f64), axes, keepdims);
}

Tensor l1_norm(const Operand& x, const Axes& axes, bool keepdims) { return sum(abs(x), axes, keepdims); }
Tensor l2_norm(const Operand& x, const Axes& axes, bool keepdims) {
  return vector_norm(x, 2, axes, keepdims);
}
Tensor log_sum(const Operand& x, const Axes& axes, bool keepdims) { return log(sum(x, axes, keepdims)); }
Tensor sum_square(const Operand& x, const Axes& axes, bool keepdims) { return sum(x * x, axes, keepdims); }

Tensor hardmax(const Operand& x, int64_t axis) {
  return cast(one_hot(best_position(x, axis), x.size(axis), axis), x.dtype());
}

template <bool IsMax>
Results position(Call& node) {
  const int64_t axis = node.integer("axis", 0);
  const Tensor x = with_later_nans_as(IsMax ? -HUGE_VAL : HUGE_VAL, node[0], axis);
  const auto find = IsMax ? argmax : argmin;
  const bool keepdims = node.flag("keepdims", true);
  if (!node.flag("select_last_index")) return find(x, axis, keepdims);
  return (x.size(axis) - 1) - find(flip(x, {axis}), axis, keepdims);
}

Ints spatial_axes(Call& node) { return part(first_axes(node[0].rank()), 2); }

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", position<true>},
      {"ArgMin", position<false>},
      {"GlobalAveragePool", [](Call& node) -> Results { return mean(node[0], spatial_axes(node), true); }},
      {"GlobalLpPool",
       [](Call& node) -> Results {
         return vector_norm(node[0], node.integer("p", 2), spatial_axes(node), true);
       }},
      {"GlobalMaxPool", [](Call& node) -> Results { return amax(node[0], spatial_axes(node), true); }},
      {"Hardmax", over_rows<hardmax>},
      {"LogSoftmax", over_rows<log_softmax>},
      {"ReduceMax", reduction<amax>},
      {"ReduceL1", reduction<l1_norm>},
      {"ReduceL2", reduction<with_integers_in_f64<l2_norm>>},
      {"ReduceLogSum", reduction<log_sum>},
      {"ReduceLogSumExp", reduction<with_integers_in_f64<logsumexp>>},
      {"ReduceMean", reduction<mean_in_type>},
      {"ReduceMin", reduction<amin>},
      {"ReduceProd", reduction<prod>},
      {"ReduceSum", reduction<sum, 13>},
      {"ReduceSumSquare", reduction<sum_square>},
      {"Softmax", over_rows<softmax>},
  };
}

}  // namespace kiln::onnx
