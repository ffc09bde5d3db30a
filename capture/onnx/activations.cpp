#include "kiln/capture/onnx/activations.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "kiln/capture/ops.h"

namespace kiln::onnx {

using namespace ops;

Activation activation_named(std::string_view name, const ActivationParameters& parameter) {
  std::string key(name);
  std::ranges::transform(key, key.begin(), [](unsigned char letter) { return std::tolower(letter); });
  using X = const Tensor&;
  using Two = Tensor (*)(X, double, double);
  const auto with_alpha = [&](double alpha, Tensor (*function)(X, double)) -> Activation {
    return [function, a = parameter("alpha", alpha)](X x) { return function(x, a); };
  };
  const auto with_two = [&](std::string_view first, double a, std::string_view second, double b,
                            Two function) -> Activation {
    a = parameter(first, a);
    b = parameter(second, b);
    return [=](X x) { return function(x, a, b); };
  };
  if (key.empty()) return [](X x) { return x; };
  if (key == "hardswish") return [](X x) { return hardswish(x); };
  if (key == "relu") return [](X x) { return relu(x); };
  if (key == "sigmoid") return [](X x) { return sigmoid(x); };
  if (key == "softplus") return [](X x) { return softplus(x); };
  if (key == "softsign") return [](X x) { return softsign(x); };
  if (key == "tanh") return [](X x) { return tanh(x); };
  if (key == "celu") return with_alpha(1, [](X x, double a) { return celu(x, a); });
  if (key == "elu") return with_alpha(1, [](X x, double a) { return elu(x, a); });
  if (key == "leakyrelu") return with_alpha(0.01, [](X x, double a) { return leaky_relu(x, a); });
  if (key == "thresholdedrelu") return with_alpha(1, [](X x, double a) { return where(x > a, x, 0); });
  if (key == "affine")
    return with_two("alpha", 1, "beta", 0, [](X x, double a, double b) { return a * x + b; });
  if (key == "clip")
    return with_two("min", -HUGE_VAL, "max", HUGE_VAL, [](X x, double a, double b) { return clip(x, a, b); });
  if (key == "hardsigmoid")
    return with_two("alpha", 0.2, "beta", 0.5, [](X x, double a, double b) { return hardsigmoid(x, a, b); });
  if (key == "parametricsoftplus")
    return with_two("alpha", 1, "beta", 1, [](X x, double a, double b) { return a * softplus(b * x); });
  if (key == "scaledtanh")
    return with_two("alpha", 1, "beta", 1, [](X x, double a, double b) { return a * tanh(b * x); });
  if (key == "selu")
    return with_two("alpha", 1.67326319, "gamma", 1.05070102,
                    [](X x, double a, double b) { return selu(x, a, b); });
  fail("the activation '{}' is not supported", name);
}

Activation activation_of(Call& node, std::string_view name, const std::string& prefix) {
  return activation_named(name, [&](std::string_view parameter, double otherwise) {
    return node.number(prefix + std::string(parameter), otherwise);
  });
}

}  // namespace kiln::onnx
