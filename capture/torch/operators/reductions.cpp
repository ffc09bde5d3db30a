#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

/// No axes means all of them, and a scalar may be reduced over an axis that it does not have.
ops::Axes axes_of(Call& call) {
  const Ints axes = call.integers("dim");
  return axes.empty() || call.self().rank() == 0 ? ops::Axes() : ops::Axes(axes);
}

using Reduce = Tensor (*)(const Operand&, const ops::Axes&, bool);

template <Reduce reduce>
Results reduction(Call& call) {
  return reduce(ops::cast(call.self(), call.dtype()), axes_of(call), call.flag("keepdim"));
}

/// `all` and `any`, for which an empty list does mean no axes.
template <Reduce reduce>
Results truth_reduction(Call& call) {
  const Tensor truth = ops::cast(call.self(), DType::boolean);
  const bool keepdims = call.flag("keepdim");
  return call.has("dim") && call.integers("dim").empty() ? truth : reduce(truth, axes_of(call), keepdims);
}

using Locate = Tensor (*)(const Operand&, int64_t, bool);

template <Locate locate>
Results position(Call& call) {
  const Tensor x = call.self();
  const bool keepdims = call.flag("keepdim");
  if (call.has("dim") && x.rank() > 0) return locate(x, call.integer("dim"), keepdims);
  return ops::reshape(locate(ops::flatten(x), 0, false), call.shape());
}

template <Reduce reduce, Locate locate, Tensor (*combine)(const Operand&, const Operand&)>
Results extreme(Call& call) {
  if (call.has("other")) return combine(call.promoted("self"), call.promoted("other"));
  const Tensor x = call.self(), values = reduce(x, axes_of(call), call.flag("keepdim"));
  if (!call.has("dim")) return values;
  const Tensor positions = position<locate>(call).tensors[0];
  if (x.rank() == 0 || !is_float(x.dtype())) return {values, positions};
  // Here a tie does not share the gradient: it all goes to the position that is given.
  const int64_t axis = ops::axis_index(call.integer("dim"), x.rank());
  const auto to_position = [&](const Tensors& gradients) -> Tensors {
    const Shape kept = ops::with_size(x.shape(), axis, 1);
    const Tensor is_chosen =
        ops::along_axis(ops::arange(x.size(axis)), axis, x.rank()) == ops::reshape(positions, kept);
    return {ops::where(is_chosen, ops::reshape(gradients[0], kept), 0)};
  };
  return {ops::with_gradient({values}, {x}, to_position)[0], positions};
}

Tensor variance(Call& call, const Tensor& x) {
  const double correction = call.real("correction", call.flag("unbiased", true));
  return ops::var(x, axes_of(call), call.flag("keepdim"), correction);
}

Tensor variance(Call& call) { return variance(call, call.promoted("self")); }

/// PyTorch works in f64, where the squares of an f32 stay in range and equal numbers have an exact mean.
Tensor deviation(Call& call) {
  const Tensor x = call.promoted("self");
  const Tensor squared = variance(call, ops::cast(x, DType::f64)), root = ops::sqrt(squared);
  return ops::narrowed(ops::with_slope(root, squared, [&] { return ops::where(root == 0, 0, 0.5 / root); }),
                       x);
}

Tensor mean(Call& call) { return ops::mean(call.self(), axes_of(call), call.flag("keepdim")); }

Tensor norm(Call& call, double order) {
  return ops::vector_norm(call.promoted("self"), order, axes_of(call), call.flag("keepdim"));
}

Results cosine_similarity(Call& call) {
  const Tensors pair = ops::broadcast_tensors({call.promoted("x1"), call.promoted("x2")});
  const int64_t axis = call.integer("dim", 1);
  const auto unit = [&](const Tensor& x) { return ops::normalize(x, 2, axis, call.real("eps", 1e-8)); };
  return ops::sum(unit(pair[0]) * unit(pair[1]), axis);
}

Tensor distances(const Tensor& rows, const Tensor& others, double order) {
  return ops::vector_norm(ops::unsqueeze(rows, {-2}) - ops::unsqueeze(others, {-3}), order, -1);
}

Results cdist(Call& call) {
  call.skip({"compute_mode"});  // it only permits a formula that is less exact
  return distances(call.promoted("x1"), call.promoted("x2"), call.real("p", 2));
}

Results pdist(Call& call) {
  const Tensor rows = call.promoted("self"), all = distances(rows, rows, call.real("p", 2));
  const Tensor is_pair = ops::flatten(ops::triu(ops::ones(all.shape(), DType::i64), 1));
  return ops::take(ops::flatten(all), ops::topk(is_pair, call.shape().at(0)).indices);
}

using Accumulate = Tensor (*)(const Operand&, int64_t);

/// PyTorch keeps the running total of f32 in f64, so that a long one, such as a phase, does not drift.
template <Accumulate accumulate>
Results cumulative(Call& call) {
  const Tensor x = ops::cast(call.self(), call.dtype());
  return accumulate(x.dtype() == DType::f32 ? ops::cast(x, DType::f64) : x, call.integer("dim"));
}

/// With the last position at which each extreme occurred.
template <Accumulate accumulate>
Results running_extreme(Call& call) {
  const Tensor x = call.self();
  const int64_t axis = ops::axis_index(call.integer("dim"), x.rank());
  const Tensor values = accumulate(x, axis),
               positions = ops::along_axis(ops::arange(x.size(axis)), axis, x.rank());
  return {values, ops::cummax(ops::where(ops::logical_or(x == values, ops::isnan(x)), positions, 0), axis)};
}

}  // namespace

Operators reduction_operators() {
  return {
      {"sum", reduction<ops::sum>},
      {"prod", reduction<ops::prod>},
      {"mean", reduction<ops::mean>},
      {"amin", reduction<ops::amin>},
      {"amax", reduction<ops::amax>},
      {"all", truth_reduction<ops::amin>},
      {"any", truth_reduction<ops::amax>},
      {"min", extreme<ops::amin, ops::argmin, smaller>},
      {"max", extreme<ops::amax, ops::argmax, larger>},
      {"argmin", position<ops::argmin>},
      {"argmax", position<ops::argmax>},
      {"logsumexp", reduction<ops::logsumexp>},
      {"var", [](Call& call) -> Results { return variance(call); }},
      {"std", [](Call& call) -> Results { return deviation(call); }},
      {"var_mean", [](Call& call) -> Results { return {variance(call), mean(call)}; }},
      {"std_mean", [](Call& call) -> Results { return {deviation(call), mean(call)}; }},
      {"linalg_vector_norm", [](Call& call) -> Results { return norm(call, call.real("ord", 2)); }},
      {"norm", [](Call& call) -> Results { return norm(call, call.real("p", 2)); }},
      {"cosine_similarity", cosine_similarity},
      {"cdist _cdist_forward", cdist},
      {"pdist _pdist_forward", pdist},
      {"cumsum", along_an_axis<cumulative<ops::cumsum>>},
      {"cumprod", along_an_axis<cumulative<ops::cumprod>>},
      {"logcumsumexp", along_an_axis<cumulative<ops::logcumsumexp>>},
      {"cummin", along_an_axis<running_extreme<ops::cummin>>},
      {"cummax", along_an_axis<running_extreme<ops::cummax>>},
  };
}

}  // namespace kiln::torch
