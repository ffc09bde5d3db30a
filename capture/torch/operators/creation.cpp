#include <numbers>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

/// The arguments that set the result's type need no reading, since the export states that type.
Tensor filled(Call& call, const Operand& value) {
  call.skip({"self", "size", "stride", "physical_layout"});
  return ops::full(call.shape(), value, call.dtype());
}

Tensor filled_with(Call& call, std::string_view name) {
  return filled(call, call.converted(name, call.dtype()));
}

Results arange(Call& call) {
  call.skip({"end"});
  const DType wide = is_float(call.dtype()) ? DType::f64 : DType::i64;
  Tensor values = ops::cast(ops::arange(call.shape().at(0)), wide);
  if (call.has("step")) values = values * call.operand("step").as(wide);
  return call.has("start") ? values + call.operand("start").as(wide) : values;
}

/// PyTorch brings the ends to an integer type first, and steps from each towards the middle.
Results linspace(Call& call) {
  const Dim count = call.dim("steps");
  const auto end = [&](std::string_view name) {
    return ops::cast(call.converted(name, is_float(call.dtype()) ? DType::f64 : call.dtype()), DType::f64);
  };
  const Tensor first = end("start"), last = end("end"), step = (last - first) / max(count - 1, 1);
  const Tensor i = ops::arange(count);
  return ops::cast(
      ops::where(i < max(floor_div(count, 2), 1), first + step * i, last - step * (count - 1 - i)),
      call.dtype());
}

Results eye(Call& call) {
  const Dim rows = call.dim("n");
  return ops::eye(rows, call.dim("m", rows), 0, call.dtype());
}

/// A window whose `height` is a function of the position, which runs from 0 to 1.
template <class Height>
Tensor window(Call& call, const Height& height) {
  const Dim length = call.dim("window_length"), period = call.flag("periodic", true) ? length : length - 1;
  const Tensor position = ops::cast(ops::arange(length), DType::f64) / max(period, 1);
  return ops::cast(ops::where(Operand(length) == 1, 1, height(position)), call.dtype());
}

Tensor wave(const Tensor& turns) { return ops::cos(turns * (2 * std::numbers::pi)); }

Tensor raised_cosine(Call& call, double alpha, double beta) {
  return window(call, [&](const Tensor& at) { return alpha - beta * wave(at); });
}

Results blackman_window(Call& call) {
  return window(call, [](const Tensor& at) { return 0.42 - 0.5 * wave(at) + 0.08 * wave(at * 2); });
}

Results bartlett_window(Call& call) {
  return window(call, [](const Tensor& at) { return 1 - ops::abs(at * 2 - 1); });
}

Results kaiser_window(Call& call) {
  const Tensor beta = Operand(call.real("beta", 12)).as(DType::f64);
  return window(call, [&](const Tensor& at) {
    return bessel_i0(beta * 2 * ops::sqrt(at * (1 - at))) / bessel_i0(beta);
  });
}

Results convert(Call& call) {
  call.skip({"other", "copy"});
  return ops::cast(call.self(), call.dtype());
}

Results copy(Call& call) {
  return ops::broadcast_to(ops::cast(call.tensor("src"), call.dtype()), call.self().shape());
}

}  // namespace

Operators creation_operators() {
  return {
      {"zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided "
       "empty_permuted",
       [](Call& call) -> Results { return filled(call, 0); }},
      {"ones ones_like new_ones", [](Call& call) -> Results { return filled(call, 1); }},
      {"full full_like new_full", [](Call& call) -> Results { return filled_with(call, "fill_value"); }},
      {"fill", [](Call& call) -> Results { return filled_with(call, "value"); }},
      {"scalar_tensor", [](Call& call) -> Results { return filled_with(call, "s"); }},
      {"arange", arange},
      {"linspace", linspace},
      {"eye", eye},
      {"hann_window", [](Call& call) -> Results { return raised_cosine(call, 0.5, 0.5); }},
      {"hamming_window",
       [](Call& call) -> Results {
         return raised_cosine(call, call.real("alpha", 0.54), call.real("beta", 0.46));
       }},
      {"blackman_window", blackman_window},
      {"bartlett_window", bartlett_window},
      {"kaiser_window", kaiser_window},
      {"to type_as", convert, Storage::shared_if_unchanged},
      {"contiguous", convert, Storage::shared_if_in_order},
      {"_to_copy clone lift_fresh_copy _conj_physical", convert},
      {"copy", copy},
  };
}

}  // namespace kiln::torch
