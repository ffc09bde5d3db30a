#include "kiln/capture/ops/recurrent.h"

#include "kiln/capture/ops/activations.h"
#include "kiln/capture/ops/control.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/linalg.h"
#include "kiln/capture/ops/math.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"

namespace kiln::ops {
namespace {

Tensor usual_gate(const Tensor& x) { return sigmoid(x); }
Tensor usual_candidate(const Tensor& x) { return tanh(x); }

/// What the three kinds have in common. It works in f32 or f64.
class Layer {
 public:
  /// Gives the next states, of which the first is the output.
  using Cell = std::function<Tensors(const Tensor& projected, const Tensors& states)>;

  Layer(const Tensor& x, const RecurrentWeights& weights, int64_t gates, const RecurrentOptions& options,
        const std::vector<Activation>& usual)
      : x_(x),
        weights_(weights),
        options_(options),
        activations_(options.activations.empty() ? usual : options.activations),
        dtype_(widened(x).dtype()) {
    require_rank(x, 3, 3, "a sequence");
    require_rank(weights.input, 2, 2, "input weights");
    require_rank(weights.hidden, 2, 2, "hidden weights");
    hidden_ = floor_div(weights.hidden.size(0), gates);
    for (const Tensor& matrix : {weights.input, weights.hidden})
      require_equal(matrix.size(0), hidden_ * gates, "the weights must have equal rows for each gate");
    if (activations_.size() != usual.size())
      refuse("expected {} activations, got {}", usual.size(), activations_.size());
  }

  Dim hidden() const { return hidden_; }
  Tensor wide(const Tensor& x) const { return cast(x, dtype_); }
  Tensor bias(const OptionalTensor& given) const {
    const Shape shape{weights_.input.size(0)};
    return given ? reshape(wide(*given), shape) : zeros(shape, dtype_);
  }
  Tensor state(const OptionalTensor& given, Dim width) const {
    return full({x_.size(1), width}, given ? *given : zeros({}), dtype_);
  }
  /// `count` gates from number `first` on.
  Tensor gate(const Tensor& all, int64_t first, int64_t count = 1, int64_t axis = -1) const {
    return narrow(all, axis, hidden_ * first, hidden_ * count);
  }
  Tensor activate(size_t which, const Tensor& x) const { return activations_[which](x); }
  Tensor clip_and_activate(size_t which, const Tensor& x) const {
    return activate(which, options_.clip ? clip(x, -*options_.clip, *options_.clip) : x);
  }

  Tensors run(const Tensor& input_bias, const Tensors& initial, const Cell& cell) const {
    const Tensor projected = linear(wide(x_), wide(weights_.input), input_bias);
    const Dim steps = x_.size(0);
    const auto step = [&](Dim index, const Tensors& carried) {
      const Dim time = options_.reverse ? steps - 1 - index : index;
      const Tensors states = part(carried, 1);
      Tensors next = cell(squeeze(narrow(projected, 0, time, 1), {0}), states);
      Tensor output = next[0];
      if (options_.lengths) {
        const Tensor is_inside = reshape(*options_.lengths, {x_.size(1), 1}) > time;
        for (size_t i = 0; i < next.size(); ++i) next[i] = where(is_inside, next[i], states[i]);
        output = where(is_inside, next[0], 0);
      }
      for (size_t i = 0; i < next.size(); ++i) next[i] = reshape(next[i], states[i].shape());
      return joined({slice_scatter(carried[0], unsqueeze(output, {0}), 0, time)}, next);
    };
    const Tensor outputs = empty(joined({steps}, initial[0].shape()), dtype_);
    Tensors results = repeat(steps, step, joined({outputs}, initial));
    for (Tensor& result : results) result = narrowed(result, x_);
    return results;
  }

 private:
  const Tensor& x_;
  const RecurrentWeights& weights_;
  const RecurrentOptions& options_;
  std::vector<Activation> activations_;
  DType dtype_;
  Dim hidden_;
};

}  // namespace

Tensors rnn(const Operand& x, const RecurrentWeights& weights, const OptionalTensor& state,
            const RecurrentOptions& options) {
  const Layer layer(x, weights, 1, options, {usual_candidate});
  const Tensor recurrent = layer.wide(weights.hidden);
  return layer.run(layer.bias(weights.input_bias) + layer.bias(weights.hidden_bias),
                   {layer.state(state, layer.hidden())}, [&](const Tensor& projected, const Tensors& states) {
                     return Tensors{layer.clip_and_activate(0, linear(states[0], recurrent, projected))};
                   });
}

Tensors gru(const Operand& x, const RecurrentWeights& weights, const OptionalTensor& state,
            const RecurrentOptions& options, bool resets_first) {
  const Layer layer(x, weights, 3, options, {usual_gate, usual_candidate});
  const Tensor recurrent = layer.wide(weights.hidden), hidden_bias = layer.bias(weights.hidden_bias);
  const auto cell = [&](const Tensor& projected, const Tensors& states) {
    const auto through_gates = [&](const Tensor& h, int64_t first, int64_t count) {
      return linear(h, layer.gate(recurrent, first, count, 0), layer.gate(hidden_bias, first, count));
    };
    const Tensor& h = states[0];
    const Tensor fed_back = through_gates(h, 0, resets_first ? 2 : 3);
    const auto open = [&](int64_t gate) {
      return layer.clip_and_activate(0, layer.gate(projected, gate) + layer.gate(fed_back, gate));
    };
    const Tensor reset = open(0), update = open(1);
    const Tensor recalled = resets_first ? through_gates(reset * h, 2, 1) : reset * layer.gate(fed_back, 2);
    const Tensor candidate = layer.clip_and_activate(1, layer.gate(projected, 2) + recalled);
    return Tensors{(1 - update) * candidate + update * h};
  };
  return layer.run(layer.bias(weights.input_bias), {layer.state(state, layer.hidden())}, cell);
}

Tensors lstm(const Operand& x, const RecurrentWeights& weights, const OptionalTensor& state,
             const OptionalTensor& cell, const RecurrentOptions& options, const LstmOptions& extras) {
  const Layer layer(x, weights, 4, options, {usual_gate, usual_candidate, usual_candidate});
  const Tensor recurrent = layer.wide(weights.hidden);
  const auto step = [&](const Tensor& projected, const Tensors& states) {
    const Tensor gates =
        extras.feedback ? extras.feedback(states[0]) + projected : linear(states[0], recurrent, projected);
    const auto open = [&](int64_t gate, int64_t peephole, const Tensor& c) {
      const Tensor sum = layer.gate(gates, gate);
      return layer.clip_and_activate(
          0, extras.peepholes ? sum + layer.gate(layer.wide(*extras.peepholes), peephole) * c : sum);
    };
    const Tensor input = open(0, 0, states[1]);
    const Tensor forget = extras.couples_gates ? 1 - input : open(1, 1, states[1]);
    const Tensor c = forget * states[1] + input * layer.clip_and_activate(1, layer.gate(gates, 2));
    const Tensor h = open(3, 2, c) * layer.activate(2, c);
    return Tensors{extras.projection ? linear(h, layer.wide(*extras.projection)) : h, c};
  };
  return layer.run(layer.bias(weights.input_bias) + layer.bias(weights.hidden_bias),
                   {layer.state(state, weights.hidden.size(1)), layer.state(cell, layer.hidden())}, step);
}

}  // namespace kiln::ops
