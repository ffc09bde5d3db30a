#include "kiln/capture/autodiff/unknown_gradient.h"

#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/gradients.h"
#include "kiln/capture/trace.h"
#include "kiln/ir/primitives/custom.h"

namespace kiln::autodiff {
namespace {

/// It never runs: a rule is either applied, which this prevents, or dropped.
constexpr std::string_view unknown_function = "kiln.unknown_gradient";

bool has_gradient(const Tensor& x) { return is_float(x.dtype()); }

}  // namespace

Tensors with_unknown_gradient(const Tensors& results, const Tensors& arguments, const std::string& reason) {
  Tensors floats = arguments, marked = results;
  std::erase_if(floats, std::not_fn(has_gradient));
  const auto rule = [&](const Tensors& gradients) {
    const Custom unknown{.function = std::string(unknown_function),
                         .results = types_of(floats),
                         .text = reason,
                         .declared = {}};
    return ops::emit_all(unknown, gradients);
  };
  for (Tensor& result : marked)
    if (has_gradient(result) && !floats.empty()) result = ops::with_gradient({result}, floats, rule)[0];
  return marked;
}

void expect_known_gradient(const Graph& rule) {
  for (const Node* node : rule.nodes())
    if (const auto* custom = node->as<Custom>(); custom && custom->function == unknown_function)
      fail("{}: {}", node->source(), custom->text);
}

}  // namespace kiln::autodiff
