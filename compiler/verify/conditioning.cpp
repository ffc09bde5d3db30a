#include "kiln/compiler/verify/conditioning.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_set>

#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/primitives/elementwise.h"

namespace kiln {
namespace {

/// Whether a kernel may round otherwise than the interpreter, as it does in sums and in approximated
/// functions.
bool may_round_otherwise(const Node& node) {
  if (const auto* op = node.as<Elementwise>()) return info(op->fn).cost >= info(Fn::exp).cost;
  return is_anchor(node.op().kind()) || node.op().kind() == OpKind::control_flow;
}

/// Whether one run with noise makes such a node jump is a matter of luck, so it is not left to that.
bool has_steps(const Node& node) {
  const auto* op = node.as<Elementwise>();
  return op && (op->fn == Fn::floor || op->fn == Fn::ceil || op->fn == Fn::round);
}

/// The terms of a product may cancel, so even its small results err by a share of the usual one.
Array with_noise(const Array& array, bool is_product, std::minstd_rand& random) {
  constexpr double noise = 1e-6;
  std::vector<double> values = array.values<double>();
  double usual = 0;
  for (const double x : values)
    if (is_product && std::isfinite(x)) usual += std::abs(x) / static_cast<double>(values.size());
  for (double& x : values)
    if (std::isfinite(x)) x += std::max(std::abs(x), usual) * (random() % 2 == 0 ? noise : -noise);
  return Array::of(array.dtype(), array.shape(), values);
}

/// A kernel keeps halves as f32, which matters where they are so small that only a few of their bits are
/// left.
Array with_subnormal_noise(const Array& halves, std::minstd_rand& random) {
  constexpr double smallest = 0x1p-24;
  std::vector<double> values = halves.values<double>();
  for (double& x : values)
    if (x != 0) x += random() % 2 == 0 ? smallest : -smallest;
  return Array::of(halves.dtype(), halves.shape(), values);
}

}  // namespace

Values find_ill_conditioned(const Module& module, size_t entry, const std::vector<Array>& inputs,
                            const Trace& trace, const Tolerances& tolerances) try {
  Values found;
  std::unordered_set<const Value*> moved;
  std::minstd_rand random;
  Interpreter(module).run(inputs, entry, [&](const Node& node, std::vector<Array>& results) {
    const bool is_moved =
        std::ranges::any_of(node.operands(), [&](const Value* x) { return moved.contains(x); });
    const bool is_product = is_anchor(node.op().kind()) && node.arithmetic().multiply_adds != 0;
    for (Value* value : node.results()) {
      Array& result = results[value->index()];
      const Array& traced = trace.at(value);
      if (result.shape() != traced.shape()) fail("the noise has changed a size");
      const bool is_shaken = result.dtype() == DType::f32 && may_round_otherwise(node);
      if (is_shaken) result = with_noise(result, is_product, random);
      if (result.dtype() == DType::f16 && (node.as<Elementwise>() || is_anchor(node.op().kind())))
        result = with_subnormal_noise(result, random);
      // A view magnifies nothing.
      const bool is_too_far =
          node.op().kind() != OpKind::view && relative_error(traced, result) > tolerances.of(value);
      if (is_too_far || (is_moved && has_steps(node))) {
        found.push_back(value);
        result = traced;
      } else if (is_shaken || is_moved) {
        moved.insert(value);
      }
    }
  });
  return found;
} catch (const Error&) {
  // A run that the noise has derailed excuses nothing.
  return {};
}

}  // namespace kiln
