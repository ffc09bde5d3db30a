#include <cfloat>
#include <cmath>
#include <numbers>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/bits.h"
#include "kiln/capture/torch/operators.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::torch {
namespace {

template <Tensor (*function)(const Operand&)>
Results unary(Call& call) {
  return function(call.self());
}

template <Tensor (*function)(const Operand&, const Operand&)>
Results arithmetic(Call& call) {
  return function(call.promoted("self"), call.promoted("other"));
}

/// For these functions alone, PyTorch rounds a number to a 16-bit tensor's type.
template <Tensor (*function)(const Operand&, const Operand&)>
Tensor on_rounded_operands(Call& call, std::string_view second) {
  return function(ops::cast(call.promoted("self"), call.dtype()),
                  ops::cast(call.promoted(second), call.dtype()));
}

template <Tensor (*function)(const Operand&, const Operand&)>
Results logical(Call& call) {
  return function(call.self(), call.tensor("other"));
}

/// PyTorch's rule: against a tensor that has axes, one without is as weakly typed as a number.
DType comparison_type(const Operand& a, const Operand& b) {
  const auto kind = [](const Tensor& x) {
    return is_float(x.dtype()) ? 2 : static_cast<int>(is_integer(x.dtype()));
  };
  if (a.rank() > 0 && b.rank() == 0 && kind(a) >= kind(b)) return a.dtype();
  if (b.rank() > 0 && a.rank() == 0 && kind(b) >= kind(a)) return b.dtype();
  return ops::common_type({a, b});
}

template <Tensor (*function)(const Operand&, const Operand&)>
Results comparison(Call& call) {
  const DType dtype = comparison_type(call.operand("self"), call.operand("other"));
  return function(call.converted("self", dtype), call.converted("other", dtype));
}

Tensor scaled(Call& call, const Tensor& x, std::string_view factor) {
  return call.has(factor) && x.dtype() != DType::boolean ? x * call.promoted(factor) : x;
}

Results add(Call& call) {
  const Tensor a = call.promoted("self"), b = call.promoted("other");
  if (call.dtype() != DType::boolean) return a + scaled(call, b, "alpha");
  return call.flag("alpha", true) ? a | b : a | ops::zeros_like(b);
}

Results multiply(Call& call) {
  const Tensor a = call.promoted("self"), b = call.promoted("other");
  return call.dtype() == DType::boolean ? a & b : a * b;
}

Results divide(Call& call) {
  const Tensor a = call.promoted("self"), b = call.promoted("other");
  const std::string mode = call.text("rounding_mode");
  if (mode == "floor") return ops::floor_divide(a, b);
  if (mode == "trunc") return ops::trunc_divide(a, b);
  if (!mode.empty()) call.refuse("with the rounding mode " + mode);
  return a / b;
}

/// PyTorch takes a square root for these exponents, which differs from the power at -0 and at -infinity.
Results pow(Call& call) {
  if (const double* exponent = call.literal_real("exponent"); exponent && std::abs(*exponent) == 0.5)
    return *exponent > 0 ? ops::sqrt(call.promoted("self")) : ops::rsqrt(call.promoted("self"));
  return on_rounded_operands<ops::pow>(call, "exponent");
}

Results round(Call& call) {
  const int64_t decimals = call.integer("decimals", 0);
  if (decimals == 0) return ops::round(call.self());
  const Tensor x = call.promoted("self");
  const double scale = std::pow(10, std::abs(decimals));
  return decimals > 0 ? ops::round(x * scale) / scale : ops::round(x / scale) * scale;
}

/// Unlike other numbers, a bound beyond an integer type does not wrap: it leaves that side alone.
Tensor bound(Call& call, std::string_view name, const Tensor& x) {
  if (!is_integer(x.dtype()) || size_of(x.dtype()) == 8) return call.converted(name, x.dtype());
  const auto end = [&](Reduction side) { return ops::constant(identity_of(side, x.dtype())); };
  return ops::cast(ops::clip(call.converted(name, DType::i64), end(Reduction::max), end(Reduction::min)),
                   x.dtype());
}

/// Where the bounds are equal, PyTorch gives the whole gradient to one operand.
Tensor clamp_between(const Tensor& x, const Tensor& low, const Tensor& high) {
  const Tensor pinned = ops::where(x < low, low, ops::where(x > high, high, x));
  return ops::where(low == high, pinned, smaller(larger(x, low), high));
}

Results clamp(Call& call) {
  Tensor x = call.promoted("self");
  if (call.is_tensor("min") && call.is_tensor("max"))
    return clamp_between(x, call.promoted("min"), call.promoted("max"));
  if (call.has("min"))
    x = call.is_tensor("min") ? larger(x, call.promoted("min")) : ops::maximum(x, bound(call, "min", x));
  if (!call.has("max")) return x;
  return call.is_tensor("max") ? smaller(x, call.promoted("max")) : ops::minimum(x, bound(call, "max", x));
}

Results hardtanh(Call& call) {
  const Tensor x = call.self();
  const auto limit = [&](std::string_view name, int64_t otherwise) {
    if (call.has(name)) return bound(call, name, x);
    return ops::cast(x.dtype() == DType::u8 ? std::max<int64_t>(otherwise, 0) : otherwise, x.dtype());
  };
  return ops::clip(x, limit("min_val", -1), limit("max_val", 1));
}

Results where(Call& call) {
  if (!call.has("self")) return nonzero_by_axis(call);
  return ops::where(call.tensor("condition"), call.promoted("self"), call.promoted("other"));
}

/// Exact at both ends.
Results lerp(Call& call) {
  const Tensor start = call.promoted("self"), end = call.promoted("end"), weight = call.promoted("weight");
  return ops::where(ops::abs(weight) < 0.5, start + weight * (end - start),
                    end - (end - start) * (1 - weight));
}

Results nan_to_num(Call& call) {
  const Tensor x = call.self();
  const double largest = x.dtype() == DType::f16    ? 65504
                         : x.dtype() == DType::bf16 ? 0x1.fep127
                         : x.dtype() == DType::f32  ? FLT_MAX
                                                    : DBL_MAX;
  const double nan = call.real("nan", 0), high = call.real("posinf", largest),
               low = call.real("neginf", -largest);
  if (!is_float(x.dtype())) return x;
  return ops::where(ops::isnan(x), nan, ops::where(x == INFINITY, high, ops::where(x == -INFINITY, low, x)));
}

/// Unlike NumPy's, it gives 0 for NaN.
Results sign(Call& call) {
  const Tensor x = call.self();
  return ops::cast(x > 0, x.dtype()) - ops::cast(x < 0, x.dtype());
}

template <Tensor (*choose)(const Operand&, const Operand&)>
Results ignoring_nan(Call& call) {
  const Tensor a = call.promoted("self"), b = call.promoted("other");
  // At a tie, PyTorch gives the whole gradient to the first.
  return ops::where(ops::isnan(b) | (choose(a, b) == a), a, b);
}

/// Of a real number.
Results angle(Call& call) {
  const Tensor x = ops::detach(call.promoted("self"));
  return ops::where(ops::isnan(x), x, ops::cast(x < 0, x.dtype()) * std::numbers::pi);
}

/// The bits of a float's magnitude count its neighbours from 0.
Results nextafter(Call& call) {
  const Tensor from = call.converted("self", call.dtype()), to = call.converted("other", call.dtype());
  const DType bits = unsigned_type(size_of(from.dtype()));
  const Tensor place = ops::bitcast(ops::abs(from), bits), grows = (from == 0) | ((to > from) == (from > 0));
  const Tensor magnitude = ops::bitcast(ops::where(grows, place + 1, place - 1), from.dtype());
  const Tensor next = ops::where(from == to, to, ops::copysign(magnitude, ops::where(from == 0, to, from)));
  const Tensor result = ops::where(ops::isnan(from) | ops::isnan(to), from + to, next);
  return ops::with_slope(result, ops::broadcast_to(from, result.shape()),
                         [&] { return ops::cast(from != to, from.dtype()); });
}

Results frexp(Call& call) {
  constexpr int fraction_bits = DBL_MANT_DIG - 1, bias = DBL_MAX_EXP - 2;
  const Tensor x = ops::cast(call.self(), DType::f64), is_subnormal = ops::abs(x) < DBL_MIN;
  const Tensor normal = ops::where(is_subnormal, x * 0x1p64, x), is_plain = ops::isfinite(x) & (x != 0);
  const Tensor bits = ops::bitcast(ops::detach(ops::abs(normal)), DType::i64);
  const Tensor exponent = (bits >> fraction_bits) - bias;
  // Half of 2 to that exponent is always a finite number.
  const Tensor half_power = ops::bitcast((bits >> fraction_bits) << fraction_bits, DType::f64);
  return {ops::where(is_plain, normal / ops::where(is_plain, half_power, 1) * 0.5, x),
          ops::where(is_plain, ops::where(is_subnormal, exponent - 64, exponent), 0)};
}

Results assert_tensor(Call& call) {
  ops::require_at_most(1, ops::to_size(ops::cast(call.self() != 0, DType::i64), 1),
                       call.text("assert_msg", "the assertion must hold"));
  return {};
}

Results assert_scalar(Call& call) {
  ops::require_at_most(1, call.dim("self"), call.text("assert_msg"));
  return {};
}

/// The usual gradient takes a constant of one element for a number, as in relu, and gives nothing at a tie.
Tensor sharing_ties(const Tensor& winner, const Tensor& a, const Tensor& b) {
  const auto may_be_number = [](const Tensor& x) {
    return strip_views(Recording::current().value_of(x))->type().elements() == 1;
  };
  if (!is_float(winner.dtype()) || !(may_be_number(a) || may_be_number(b))) return winner;
  const auto rule = [&](const Tensors& gradients) -> Tensors {
    const Tensor share = ops::where(a == b, gradients[0] * 0.5, gradients[0]), is_nan = ops::isnan(winner);
    return {ops::where((a == winner) | is_nan, share, 0), ops::where((b == winner) | is_nan, share, 0)};
  };
  return ops::with_gradient({winner}, ops::broadcast_tensors({a, b}), rule)[0];
}

}  // namespace

Tensor larger(const Operand& a, const Operand& b) { return sharing_ties(ops::maximum(a, b), a, b); }
Tensor smaller(const Operand& a, const Operand& b) { return sharing_ties(ops::minimum(a, b), a, b); }

Operators elementwise_operators() {
  return {
      {"neg negative", unary<ops::negative>},
      {"abs absolute", unary<ops::abs>},
      {"sign sgn", sign},
      {"square", [](Call& call) -> Results { return ops::square(call.promoted("self")); }},
      {"reciprocal", unary<ops::reciprocal>},
      {"floor", unary<ops::floor>},
      {"ceil", unary<ops::ceil>},
      {"trunc fix", unary<ops::trunc>},
      {"frac", [](Call& call) -> Results { return call.self() - ops::trunc(call.self()); }},
      {"round", round},
      {"sqrt", unary<ops::sqrt>},
      {"rsqrt", unary<ops::rsqrt>},
      {"exp", unary<ops::exp>},
      {"log", unary<ops::log>},
      {"erf special_erf", unary<ops::erf>},
      {"sin", unary<ops::sin>},
      {"cos", unary<ops::cos>},
      {"tanh", unary<ops::tanh>},
      {"exp2", unary<ops::exp2>},
      {"expm1", unary<ops::expm1>},
      {"log2", unary<ops::log2>},
      {"log10", unary<ops::log10>},
      {"log1p", unary<ops::log1p>},
      {"tan", unary<ops::tan>},
      {"asin arcsin", unary<ops::asin>},
      {"acos arccos", unary<ops::acos>},
      {"atan arctan", unary<ops::atan>},
      {"sinh", unary<ops::sinh>},
      {"cosh", unary<ops::cosh>},
      {"asinh arcsinh", unary<ops::asinh>},
      {"acosh arccosh", unary<ops::acosh>},
      {"atanh arctanh", unary<ops::atanh>},
      {"signbit", unary<ops::signbit>},
      {"angle", angle},
      {"isnan", unary<ops::isnan>},
      {"isinf", unary<ops::isinf>},
      {"isfinite", unary<ops::isfinite>},
      {"nan_to_num", nan_to_num},

      {"add", add},
      {"sub subtract",
       [](Call& call) -> Results {
         return call.promoted("self") - scaled(call, call.promoted("other"), "alpha");
       }},
      {"rsub",
       [](Call& call) -> Results {
         return call.promoted("other") - scaled(call, call.promoted("self"), "alpha");
       }},
      {"mul multiply", multiply},
      {"div divide true_divide", divide},
      {"floor_divide", arithmetic<ops::floor_divide>},
      {"remainder", [](Call& call) -> Results { return on_rounded_operands<ops::remainder>(call, "other"); }},
      {"fmod", [](Call& call) -> Results { return on_rounded_operands<ops::fmod>(call, "other"); }},
      {"pow", pow},
      {"atan2 arctan2", arithmetic<ops::atan2>},
      {"hypot", arithmetic<ops::hypot>},
      {"copysign", arithmetic<ops::copysign>},
      {"nextafter", nextafter},
      {"frexp", frexp},
      {"fmin", ignoring_nan<ops::minimum>},
      {"fmax", ignoring_nan<ops::maximum>},
      {"minimum", arithmetic<smaller>},
      {"maximum", arithmetic<larger>},
      {"clamp clip clamp_min clamp_max", clamp},
      {"hardtanh", hardtanh},
      {"lerp", lerp},
      {"addcmul",
       [](Call& call) -> Results {
         return call.promoted("self") +
                scaled(call, call.promoted("tensor1"), "value") * call.promoted("tensor2");
       }},
      {"addcdiv",
       [](Call& call) -> Results {
         return call.promoted("self") +
                scaled(call, call.promoted("tensor1"), "value") / call.promoted("tensor2");
       }},

      {"logaddexp", arithmetic<ops::logaddexp>},

      {"eq", comparison<ops::equal>},
      {"ne not_equal", comparison<ops::not_equal>},
      {"lt less", comparison<ops::less>},
      {"le less_equal", comparison<ops::less_equal>},
      {"gt greater", comparison<ops::greater>},
      {"ge greater_equal", comparison<ops::greater_equal>},
      {"where", where},
      {"masked_fill",
       [](Call& call) -> Results {
         return ops::where(call.tensor("mask"), call.converted("value", call.dtype()), call.self());
       }},

      {"logical_not", unary<ops::logical_not>},
      {"logical_and", logical<ops::logical_and>},
      {"logical_or", logical<ops::logical_or>},
      {"logical_xor", logical<ops::logical_xor>},
      {"bitwise_not", unary<ops::bitwise_not>},
      {"bitwise_and __and__", arithmetic<ops::bitwise_and>},
      {"bitwise_or __or__", arithmetic<ops::bitwise_or>},
      {"bitwise_xor __xor__", arithmetic<ops::bitwise_xor>},
      {"bitwise_left_shift __lshift__", arithmetic<ops::left_shift>},
      {"bitwise_right_shift __rshift__", arithmetic<ops::right_shift>},

      {"_assert_scalar", assert_scalar},
      {"_assert_async", assert_tensor},
      // It restates what tracing saw, and types do not change from run to run.
      {"_assert_tensor_metadata",
       [](Call& call) -> Results {
         call.skip({"a", "size", "stride", "dtype"});
         return {};
       }},
  };
}

}  // namespace kiln::torch
