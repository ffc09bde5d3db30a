#include <cmath>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

Results gelu(Call& call) {
  const std::string form = call.text("approximate", "none");
  if (form != "none" && form != "tanh") call.refuse("with the approximation " + form);
  return form == "tanh" ? ops::gelu_tanh(call.self()) : ops::gelu(call.self());
}

template <Tensor (*function)(const Operand&, int64_t)>
Results softmax(Call& call) {
  call.skip({"half_to_float"});
  const Tensor x = ops::cast(call.self(), call.dtype());
  return ops::reshape(function(x.rank() == 0 ? ops::flatten(x) : x, call.integer("dim")), x.shape());
}

/// A row that is masked out entirely gives zeros.
Results safe_softmax(Call& call) {
  const Tensor x = ops::cast(call.self(), call.dtype());
  const int64_t axis = call.integer("dim");
  return ops::where(ops::amax(x, axis, true) == -INFINITY, 0, ops::softmax(x, axis));
}

Results elu(Call& call) {
  const double alpha = call.real("alpha", 1), scale = call.real("scale", 1),
               input_scale = call.real("input_scale", 1);
  if (input_scale == 1) return ops::selu(call.self(), alpha, scale);
  const Tensor x = call.promoted("self");
  return ops::selu(ops::where(x < 0, x * input_scale, x), alpha, scale);
}

Results prelu(Call& call) {
  const Tensor x = call.self(), slopes = call.tensor("weight");
  return ops::leaky_relu(x, x.rank() < 2 ? ops::reshape(slopes, {}) : ops::along_axis(slopes, 1, x.rank()));
}

Results softplus(Call& call) {
  const Tensor x = call.promoted("self");
  const double beta = call.real("beta", 1);
  return ops::where(x * beta > call.real("threshold", 20), x, ops::softplus(x * beta) / beta);
}

Results threshold(Call& call) {
  return ops::where(call.promoted("self") <= call.promoted("threshold"),
                    call.converted("value", call.dtype()), call.self());
}

Results glu(Call& call) {
  const int64_t axis = call.integer("dim", -1);
  const Dim half = floor_div(call.self().size(axis), 2);
  const Tensors halves = ops::split(call.promoted("self"), {half, half}, axis);
  return halves[0] * ops::sigmoid(halves[1]);
}

Results hardshrink(Call& call) {
  return ops::where(ops::abs(call.self()) <= call.real("lambd", 0.5), 0, call.self());
}

Results softshrink(Call& call) {
  const double limit = call.real("lambd", 0.5);
  const Tensor x = call.self();
  return ops::where(ops::abs(x) <= limit, 0, x - ops::clip(x, -limit, limit));
}

}  // namespace

Operators activation_operators() {
  return {
      {"relu", [](Call& call) -> Results { return ops::relu(call.self()); }},
      {"relu6", [](Call& call) -> Results { return ops::clip(call.self(), 0, 6); }},
      {"sigmoid special_expit", [](Call& call) -> Results { return ops::sigmoid(call.self()); }},
      {"selu", [](Call& call) -> Results { return ops::selu(call.self()); }},
      {"silu", [](Call& call) -> Results { return ops::silu(call.self()); }},
      {"mish", [](Call& call) -> Results { return ops::mish(call.self()); }},
      {"log_sigmoid", [](Call& call) -> Results { return ops::log_sigmoid(call.self()); }},
      {"hardsigmoid", [](Call& call) -> Results { return ops::hardsigmoid(call.self()); }},
      {"hardswish", [](Call& call) -> Results { return ops::hardswish(call.self()); }},
      {"leaky_relu",
       [](Call& call) -> Results { return ops::leaky_relu(call.self(), call.real("negative_slope", 0.01)); }},
      {"celu", [](Call& call) -> Results { return ops::celu(call.self(), call.real("alpha", 1)); }},
      {"elu", elu},
      {"prelu", prelu},
      {"softplus", softplus},
      {"threshold", threshold},
      {"glu", glu},
      {"hardshrink", hardshrink},
      {"softshrink", softshrink},
      {"gelu", gelu},
      {"softmax _softmax special_softmax", softmax<ops::softmax>},
      {"log_softmax _log_softmax special_log_softmax", softmax<ops::log_softmax>},
      {"_safe_softmax", safe_softmax},
  };
}

}  // namespace kiln::torch
