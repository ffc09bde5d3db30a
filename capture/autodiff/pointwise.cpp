// Where a function has a corner, its gradient there is PyTorch's.
#include <numbers>

#include "kiln/capture/autodiff/rules.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/interpret/folding.h"

namespace kiln::autodiff {
namespace {

using namespace ops;

/// For a function of one operand, whose derivative `slope` gives from that operand and the result.
void chain(Step& step, Tensor (*slope)(const Tensor& x, const Tensor& y)) {
  step.give(0, step.gradient() * slope(widened(step[0]), widened(step.result())));
}

using X = const Tensor&;

Tensor gelu_slope(X x, X /*y*/) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  return (erf(x * (1 / sqrt2)) + 1) * 0.5 + x * exp(x * x * -0.5) * (inv_sqrtpi / sqrt2);
}

/// A tie shares the gradient. One with a number gives none, as in relu, and then the result alone tells who
/// won, so that the operand need not be kept.
void extreme(Step& step, bool is_max) {
  const auto beats = [&](X a, X b) { return is_max ? a > b : a < b; };
  const Tensor dy = step.gradient();
  for (const int64_t own : step.wanted()) {
    const Tensor other = step[1 - own];
    const bool is_number = !step.wants(1 - own) && known_scalar(step.node().operand(1 - own));
    step.give(own, is_number ? where(beats(step.result(), other), dy, 0)
                             : where(step[own] == other, dy * 0.5, where(beats(other, step[own]), 0, dy)));
  }
}

void power(Step& step) {
  const Tensor base = step[0], exponent = step[1], dy = step.gradient();
  if (step.wants(0)) step.give(0, dy * where(exponent == 0, 0, exponent * pow(base, exponent - 1)));
  if (step.wants(1)) step.give(1, dy * where((base == 0) & (exponent >= 0), 0, step.result() * log(base)));
}

}  // namespace

template <>
void pull_back(const Cast& /*op*/, Step& step) {
  step.give(0, step.gradient());
}

template <>
void pull_back(const Elementwise& op, Step& step) {
  const Tensor dy = step.gradient();
  switch (op.fn) {
    case Fn::neg: return step.give(0, -dy);
    case Fn::abs: return chain(step, [](X x, X) { return sign(x); });
    case Fn::sqrt: return chain(step, [](X, X y) { return 0.5 / y; });
    case Fn::exp: return chain(step, [](X, X y) { return y; });
    case Fn::log: return step.give(0, dy / step[0]);
    case Fn::sin: return chain(step, [](X x, X) { return cos(x); });
    case Fn::cos: return chain(step, [](X x, X) { return -sin(x); });
    case Fn::tanh: return chain(step, [](X, X y) { return 1 - y * y; });
    case Fn::sigmoid: return chain(step, [](X, X y) { return y * (1 - y); });
    case Fn::erf: return chain(step, [](X x, X) { return exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi); });
    case Fn::gelu: return chain(step, gelu_slope);
    case Fn::add:
    case Fn::sub: step.give(0, dy); return step.give(1, op.fn == Fn::add ? dy : -dy);
    case Fn::mul:
      for (const int64_t own : step.wanted()) step.give(own, dy * step[1 - own]);
      return;
    case Fn::div: {
      const Tensor share = dy / step[1];
      step.give(0, share);
      return step.give(1, -(share * step.result()));
    }
    case Fn::rem: step.give(0, dy); return step.give(1, dy * round((step.result() - step[0]) / step[1]));
    case Fn::pow: return power(step);
    case Fn::min:
    case Fn::max: return extreme(step, op.fn == Fn::max);
    case Fn::select: step.give(1, where(step[0], dy, 0)); return step.give(2, where(step[0], 0, dy));
    // These are flat wherever they have a slope at all.
    case Fn::floor:
    case Fn::ceil:
    case Fn::round:
    case Fn::equal:
    case Fn::not_equal:
    case Fn::less:
    case Fn::less_equal:
    case Fn::bit_not:
    case Fn::bit_and:
    case Fn::bit_or:
    case Fn::bit_xor:
    case Fn::shift_left:
    case Fn::shift_right: return;
  }
}

}  // namespace kiln::autodiff
