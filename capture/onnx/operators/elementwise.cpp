#include <cmath>

#include "kiln/capture/onnx/file/model_file.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/operators/phase.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

template <Tensor (*Function)(const Operand&)>
Results unary(Call& node) {
  const Tensor x = node[0];
  return Function(x);
}

/// Also for the operators that take any number of inputs.
template <Tensor (*Function)(const Operand&, const Operand&)>
Results binary(Call& node) {
  const Tensors inputs = node.inputs();
  Tensor result = inputs[0];
  for (const Tensor& next : part(inputs, 1)) result = Function(result, next);
  return result;
}

Results cast_to(Call& node, DType dtype) {
  node.ignore("round_mode");  // it applies only to float8e8m0
  const bool saturates = node.integer("saturate", 1) != 0;
  if (is_narrow(dtype) && is_integer(dtype) && is_float(node[0].dtype())) {
    // ONNX leaves a number out of range undefined, and its reference gives zero.
    const Tensor whole = cast(node[0], DType::i32), narrow = cast(whole, dtype);
    return where(cast(narrow, DType::i32) == whole, narrow, zeros({}, dtype));
  }
  return saturates ? saturating_cast(node[0], dtype) : cast(node[0], dtype);
}

Results clip_between(Call& node) {
  if (node.opset() < 11) {
    constexpr double largest = std::numeric_limits<float>::max();
    return clip(node[0], node.number("min", -largest), node.number("max", largest));
  }
  const Tensor raised = node.has(1) ? maximum(node[0], reshape(node[1], {})) : node[0];
  return node.has(2) ? minimum(raised, reshape(node[2], {})) : raised;
}

Results division(Call& node) {
  return is_float(node[0].dtype()) ? divide(node[0], node[1]) : trunc_divide(node[0], node[1]);
}

bool is_known_to_fit(const Tensor& x, DType dtype) {
  const auto numbers = known_array(x);
  return numbers && numbers == known_array(cast(cast(x, dtype), x.dtype()));
}

Results power(Call& node) {
  const Tensor base = node[0], exponent = node[1];
  const DType dtype = base.dtype();
  const bool fits = exponent.dtype() == dtype || !(is_float(dtype) || is_float(exponent.dtype())) ||
                    is_known_to_fit(exponent, dtype);
  const DType working = fits ? dtype : DType::f64;
  return cast(pow(cast(base, working), cast(exponent, working)), dtype);
}

Tensor gelu_by_mode(Call& node) {
  return node.choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh(node[0]) : gelu(node[0]);
}

Results is_infinite(Call& node) {
  const Tensor x = node[0];
  return ((x == INFINITY) & node.flag("detect_positive", true)) |
         ((x == -INFINITY) & node.flag("detect_negative", true));
}

Results shift(Call& node) {
  node.required<std::string_view>("direction");
  return node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? node[0] << node[1] : node[0] >> node[1];
}

Results choose(Call& node) { return with_phase_mended(node, where(node[0], node[1], node[2])); }

Results shrink(Call& node) {
  const Tensor x = node[0];
  const double limit = node.number("lambd", 0.5), bias = node.number("bias", 0);
  return cast(where(x < -limit, x + bias, where(x > limit, x - bias, 0)), x.dtype());
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"Abs", unary<ops::abs>},
      {"Acos", unary<ops::acos>},
      {"Acosh", unary<ops::acosh>},
      {"Add", binary<add>},
      {"And", binary<logical_and>},
      {"Asin", unary<ops::asin>},
      {"Asinh", unary<ops::asinh>},
      {"Atan", unary<ops::atan>},
      {"Atanh", unary<ops::atanh>},
      {"BitShift", shift},
      {"BitwiseAnd", binary<bitwise_and>},
      {"BitwiseNot", unary<bitwise_not>},
      {"BitwiseOr", binary<bitwise_or>},
      {"BitwiseXor", binary<bitwise_xor>},
      {"Cast", [](Call& node) { return cast_to(node, dtype_of(node.required<int64_t>("to"))); }},
      {"CastLike", [](Call& node) { return cast_to(node, node[1].dtype()); }},
      {"Ceil", unary<ops::ceil>},
      {"Celu", [](Call& node) -> Results { return celu(node[0], node.number("alpha", 1)); }},
      {"Clip", clip_between},
      {"Cos", unary<ops::cos>},
      {"Cosh", unary<ops::cosh>},
      {"Div", division},
      {"Elu", [](Call& node) -> Results { return elu(node[0], node.number("alpha", 1)); }},
      {"Equal", binary<equal>},
      {"Erf", unary<ops::erf>},
      {"Exp", unary<ops::exp>},
      {"Expm1", unary<ops::expm1>},
      {"Floor", unary<ops::floor>},
      {"GeGLU", [](Call& node) -> Results { return gelu_by_mode(node) * node[1]; }},
      {"Gelu", [](Call& node) -> Results { return gelu_by_mode(node); }},
      {"Greater", binary<greater>},
      {"GreaterOrEqual", binary<greater_equal>},
      {"HardSigmoid",
       [](Call& node) -> Results {
         return hardsigmoid(node[0], node.number("alpha", 0.2), node.number("beta", 0.5));
       }},
      {"HardSwish", unary<hardswish>},
      {"IsInf", is_infinite},
      {"IsNaN", unary<ops::isnan>},
      {"LeakyRelu", [](Call& node) -> Results { return leaky_relu(node[0], node.number("alpha", 0.01)); }},
      {"Less", binary<less>},
      {"LessOrEqual", binary<less_equal>},
      {"Log", unary<ops::log>},
      {"Log1p", unary<ops::log1p>},
      {"Max", binary<maximum>},
      {"Mean", [](Call& node) -> Results { return binary<add>(node).first() / node.inputs().size(); }},
      {"Min", binary<minimum>},
      {"Mish", unary<mish>},
      {"Mod",
       [](Call& node) -> Results {
         return node.flag("fmod") ? ops::fmod(node[0], node[1]) : node[0] % node[1];
       }},
      {"Mul", binary<multiply>},
      {"Neg", unary<negative>},
      {"Not", unary<logical_not>},
      {"Or", binary<logical_or>},
      {"PRelu", binary<leaky_relu>},
      {"Pow", power},
      {"Reciprocal", unary<reciprocal>},
      {"Relu", unary<relu>},
      {"Round", unary<ops::round>},
      {"Selu",
       [](Call& node) -> Results {
         return selu(node[0], node.number("alpha", 1.67326319), node.number("gamma", 1.05070102));
       }},
      {"Shrink", shrink},
      {"Sigmoid", unary<sigmoid>},
      {"Sign", unary<sign>},
      {"Sin", unary<ops::sin>},
      {"Sinh", unary<ops::sinh>},
      {"Softplus", unary<softplus>},
      {"Softsign", unary<softsign>},
      {"Sqrt", unary<ops::sqrt>},
      {"Sub", binary<subtract>},
      {"Sum", binary<add>},
      {"SwiGLU", [](Call& node) -> Results { return silu(node[0], node.number("alpha", 1)) * node[1]; }},
      {"Swish", [](Call& node) -> Results { return silu(node[0], node.number("alpha", 1)); }},
      {"Tan", unary<ops::tan>},
      {"Tanh", unary<ops::tanh>},
      {"ThresholdedRelu",
       [](Call& node) -> Results { return where(node[0] > node.number("alpha", 1), node[0], 0); }},
      {"Where", choose},
      {"Xor", binary<logical_xor>},
  };
}

}  // namespace kiln::onnx
