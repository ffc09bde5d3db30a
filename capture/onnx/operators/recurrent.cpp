#include "kiln/capture/ops/recurrent.h"

#include "kiln/capture/onnx/activations.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// Each activation that has parameters takes the next of these, while they last.
struct Parameters {
  double next(double otherwise) { return used < values.size() ? values[used++] : otherwise; }

  std::vector<double> values;
  size_t used = 0;
};

/// Those of all directions; none for the usual ones.
std::vector<Activation> activations_of(Call& node) {
  const auto parameters = [&](std::string_view name) {
    const auto* given = node.find<std::vector<double>>(name);
    return Parameters{given ? *given : std::vector<double>{}};
  };
  Parameters alphas = parameters("activation_alpha"), betas = parameters("activation_beta");
  std::vector<Activation> activations;
  if (const Names* names = node.find<Names>("activations"))
    for (const std::string_view name : *names)
      activations.push_back(activation_named(name, [&](std::string_view parameter, double otherwise) {
        return (parameter == "alpha" ? alphas : betas).next(otherwise);
      }));
  return activations;
}

/// `x` with the gates that are stacked along its first axis in another order.
Tensor reordered(const Tensor& x, const Ints& order) {
  return concat(pick(split(x, Shape(order.size(), floor_div(x.size(0), std::ssize(order)))), order));
}

/// One direction's arguments.
struct Direction {
  int64_t number;
  Tensor x;
  RecurrentWeights weights;
  std::vector<OptionalTensor> states;
  RecurrentOptions options;
};

struct Kind {
  Ints gate_order;  // where ONNX keeps each of the op function's gates
  size_t states;
  int64_t activations;
};

Results recur(Call& node, const Kind& kind, const std::function<Tensors(const Direction&)>& run) {
  const std::string_view direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const bool is_batch_first = node.flag("layout");
  const auto time_first = [&](const Tensor& x) { return is_batch_first ? transpose(x, 0, 1) : x; };
  require_rank(node[2], 3, 3, "hidden weights");
  require_equal(node[2].size(0), directions, "there must be weights for each direction");
  if (const auto* hidden = node.find<int64_t>("hidden_size"))
    require_equal(node[2].size(2), *hidden, "the weights must fit hidden_size");
  const std::vector<Activation> activations = activations_of(node);
  const auto* clip = node.find<double>("clip");
  const OptionalTensor lengths = node.optional(4);

  std::vector<Tensors> outputs(1 + kind.states);
  for (int64_t i = 0; i < directions; ++i) {
    const auto own = [&](const Tensor& all) { return reordered(select(all, 0, i), kind.gate_order); };
    Direction one{i, time_first(node[0]), {own(node[1]), own(node[2])}};
    if (node.has(3)) {
      const Tensor halves = unflatten(node[3], 1, {2, -1});
      one.weights.input_bias = own(select(halves, 1, 0));
      one.weights.hidden_bias = own(select(halves, 1, 1));
    }
    for (size_t input = 5; input < 5 + kind.states; ++input)
      one.states.push_back(node.has(input) ? OptionalTensor(select(time_first(node[input]), 0, i))
                                           : std::nullopt);
    one.options = {direction == "reverse" || i == 1, lengths, clip ? std::optional(*clip) : std::nullopt,
                   part(activations, i * kind.activations, (i + 1) * kind.activations)};
    if (!activations.empty() && one.options.activations.empty())
      fail("the second direction has no activations");
    const Tensors results = run(one);
    for (size_t k = 0; k < results.size(); ++k) outputs[k].push_back(results[k]);
  }

  const Tensor steps = stack(outputs[0], 1);
  Tensors results{is_batch_first ? moveaxis(steps, 2, 0) : steps};
  for (const Tensors& last : part(outputs, 1)) {
    // An empty sequence has no last state, and gets zeros as in ONNX Runtime.
    const Tensor states = lengths ? where(unsqueeze(*lengths, {1}) > 0, stack(last), 0) : stack(last);
    results.push_back(time_first(states));
  }
  return results;
}

Results simple_rnn(Call& node) {
  return recur(node, {{0}, 1, 1},
               [](const Direction& one) { return rnn(one.x, one.weights, one.states[0], one.options); });
}

Results gated_unit(Call& node) {
  return recur(node, {{1, 0, 2}, 1, 2}, [&](const Direction& one) {
    return gru(one.x, one.weights, one.states[0], one.options, !node.flag("linear_before_reset"));
  });
}

const Kind lstm_kind{{0, 2, 3, 1}, 2, 3};

Tensors run_lstm(Call& node, const Direction& one, const Activation& feedback = nullptr) {
  LstmOptions extras{.couples_gates = node.flag("input_forget"), .feedback = feedback};
  if (node.has(7)) extras.peepholes = reordered(select(node[7], 0, one.number), {0, 2, 1});
  return lstm(one.x, one.weights, one.states[0], one.states[1], one.options, extras);
}

Results long_short_term_memory(Call& node) {
  return recur(node, lstm_kind, [&](const Direction& one) { return run_lstm(node, one); });
}

Tensor through_bytes(const Tensor& x) {
  const Tensors rounded = quantize_dynamically(x);
  return dequantize(rounded[0], rounded[1], rounded[2]);
}

/// ONNX Runtime rounds the whole input to bytes at once, and the state at each step. The weights are
/// dequantized beside each product, so that it runs on the integers.
Results quantized_long_short_term_memory(Call& node) {
  node.replace(0, through_bytes(node[0]));
  for (const size_t weights : {1, 2}) node.replace(weights, transpose(node[weights]));
  return recur(node, lstm_kind, [&](Direction one) {
    const auto parameter = [&](size_t at) {
      const Tensor own = select(reshape(node[at], {node[1].size(0), -1, 1}), 0, one.number);
      return own.size(0) == 1 ? own : reordered(own, lstm_kind.gate_order);
    };
    one.weights.input = dequantize(one.weights.input, parameter(8), parameter(9));
    const Tensor scale = parameter(10), zero_point = parameter(11);
    return run_lstm(node, one, [&](const Tensor& state) {
      return linear(through_bytes(state), dequantize(one.weights.hidden, scale, zero_point));
    });
  });
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", gated_unit},
      {"LSTM", long_short_term_memory},
      {"RNN", simple_rnn},
      {"com.microsoft.DynamicQuantizeLSTM", quantized_long_short_term_memory},
  };
}

}  // namespace kiln::onnx
