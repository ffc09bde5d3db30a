// Recurrent layers over [time, batch, features]. Each is one loop, before which the inputs of all steps
// are projected at once. Gates are stacked in PyTorch's order, and a state that is left out starts at zero.
#pragma once

#include <functional>

#include "kiln/capture/tensor.h"

namespace kiln::ops {

struct RecurrentWeights {
  Tensor input;   // [gates * hidden, features]
  Tensor hidden;  // [gates * hidden, the state's width]
  OptionalTensor input_bias;
  OptionalTensor hidden_bias;
};

using Activation = std::function<Tensor(const Tensor& x)>;

struct RecurrentOptions {
  bool reverse = false;
  /// [batch]. Past its length, a sequence keeps its state and gives zeros.
  OptionalTensor lengths;
  /// Bounds what goes into each gate's activation, on both sides.
  std::optional<double> clip;
  /// Empty for the usual ones. Otherwise that of the gates, if there are any, then that of the candidate,
  /// and for an LSTM that of the cell on its way out.
  std::vector<Activation> activations;
};

struct LstmOptions {
  /// [3 * hidden]: the cell's weights in the input, forget and output gates.
  OptionalTensor peepholes;
  /// [width, hidden]: maps each output to a narrower state.
  OptionalTensor projection;
  /// Makes the forget gate one minus the input gate.
  bool couples_gates = false;
  /// Takes the place of the state's product with the hidden weights, which then only give its shape.
  Activation feedback;
};

/// Gives the states of all steps, [time, batch, hidden], and the last one.
Tensors rnn(const Operand& x, const RecurrentWeights& weights, const OptionalTensor& state = {},
            const RecurrentOptions& options = {});
/// The same, with the gates reset, update and candidate. The reset gate applies after the hidden weights,
/// as in PyTorch, unless `resets_first`.
Tensors gru(const Operand& x, const RecurrentWeights& weights, const OptionalTensor& state = {},
            const RecurrentOptions& options = {}, bool resets_first = false);
/// The same and the last cell, with the gates input, forget, candidate and output.
Tensors lstm(const Operand& x, const RecurrentWeights& weights, const OptionalTensor& state = {},
             const OptionalTensor& cell = {}, const RecurrentOptions& options = {},
             const LstmOptions& extras = {});

}  // namespace kiln::ops
