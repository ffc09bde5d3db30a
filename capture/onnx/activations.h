// The activations that recurrent layers and fused operators name in an attribute.
#pragma once

#include "kiln/capture/onnx/call.h"
#include "kiln/capture/ops/recurrent.h"

namespace kiln::onnx {

/// Gives the activation's parameter of that name, such as "alpha", or else its default.
using ActivationParameters = std::function<double(std::string_view name, double otherwise)>;

/// The name's case does not matter. It asks for the parameters in their order.
ops::Activation activation_named(std::string_view name, const ActivationParameters& parameter);

/// The same, with the parameters in the node's attributes whose names start with `prefix`.
ops::Activation activation_of(Call& node, std::string_view name, const std::string& prefix);

}  // namespace kiln::onnx
