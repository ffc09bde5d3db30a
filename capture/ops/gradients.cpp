#include "kiln/capture/ops/gradients.h"

#include <algorithm>

#include "kiln/capture/autodiff/tape.h"
#include "kiln/capture/capture.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/trace.h"
#include "kiln/ir/analysis/phase.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/gradients.h"

namespace kiln::ops {
namespace {

Tensor as_gradient_of(const Tensor& x, const Tensor& gradient) {
  if (gradient.rank() != x.rank() ||
      !std::ranges::equal(gradient.shape(), x.shape(), std::not_fn(provably_different)))
    refuse("expected a gradient of the shape of {}, got {}", x.type(), gradient.type());
  return autodiff::spelled_as(cast(gradient, x.dtype()), x.shape());
}

/// `seed` gives the gradients of the first results.
Differentiated differentiate(const Function& function, const Tensors& arguments, const Function& seed) {
  for (const Tensor& argument : arguments)
    if (!is_float(argument.dtype())) refuse("only floats have gradients, not {}", argument.type());
  const Trace trace(types_of(arguments), function);
  Tensors captures;
  trace.add_captures(captures);
  autodiff::Tape tape(*trace.close(captures), joined(arguments, captures), first_axes(std::ssize(arguments)));
  const SourceScope named(in_phase(Recording::current().source(), Phase::backward));
  const autodiff::Gradients gradients = tape.pull_back(autodiff::all_present(seed(tape.outputs())));
  return {tape.outputs(), autodiff::or_zeros(gradients, arguments)};
}

bool is_constant(const Tensor& x) { return known_literal(Recording::current().value_of(x)).has_value(); }

}  // namespace

Differentiated value_and_grad(const Function& function, const Tensors& arguments, CallSite) {
  return differentiate(function, arguments, [](const Tensors& results) -> Tensors {
    if (results.empty()) refuse("the function gives nothing to differentiate");
    if (results[0].type().elements() != 1 || !is_float(results[0].dtype()))
      refuse("expected a float of one element to differentiate, got {}", results[0].type());
    return {ones_like(results[0])};
  });
}

Tensors grad(const Function& function, const Tensors& arguments, CallSite) {
  return value_and_grad(function, arguments).gradients;
}

Differentiated vjp(const Function& function, const Tensors& arguments, const Tensors& result_gradients,
                   CallSite) {
  return differentiate(function, arguments, [&](const Tensors& results) {
    if (results.size() < result_gradients.size())
      refuse("got {} gradients for {} results", result_gradients.size(), results.size());
    Tensors seeds;
    for (const Tensor& gradient : result_gradients)
      seeds.push_back(as_gradient_of(results[seeds.size()], gradient));
    return seeds;
  });
}

Tensor detach(const Operand& x) {
  return is_float(x.dtype()) && !is_constant(x) ? emit(Detach{}, {x}) : Tensor(x);
}

Tensors with_gradient(const Tensors& results, const Tensors& arguments, const Function& rule, CallSite) {
  // A mark would hide them from folding.
  if (std::ranges::all_of(joined(results, arguments), is_constant)) return results;
  const int64_t count = std::ssize(results);
  const Trace trace(types_of(joined(results, arguments)), [&](const Tensors& given) {
    const SourceScope named(in_phase(Recording::current().source(), Phase::backward));
    Tensors gradients = rule(part(given, 0, count));
    if (gradients.size() != arguments.size())
      refuse("expected a gradient for each of {} arguments, got {}", arguments.size(), gradients.size());
    for (size_t i = 0; i < gradients.size(); ++i) gradients[i] = as_gradient_of(arguments[i], gradients[i]);
    return gradients;
  });
  Tensors captures;
  trace.add_captures(captures);
  return emit_all(WithGradient{count, trace.close(captures)}, joined(joined(results, arguments), captures));
}

Tensor with_slope(const Tensor& y, const Tensor& x, const std::function<Tensor()>& slope) {
  return with_gradient({y}, {x}, [&](const Tensors& dy) -> Tensors { return {dy[0] * slope()}; })[0];
}

}  // namespace kiln::ops
