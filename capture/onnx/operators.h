// The table of ONNX operators. Each file of operators/ holds the rows of one family.
#pragma once

#include "kiln/capture/onnx/call.h"
#include "kiln/capture/ops/windows.h"

namespace kiln::onnx {

inline constexpr int64_t oldest_opset = 7;
inline constexpr int64_t newest_opset = 29;

/// A node's outputs, in order. Those after the last one that it wants may be left out.
struct Results {
  Results(Tensor only) : tensors{std::move(only)} {}
  Results(Tensors all) : tensors(std::move(all)) {}
  Results(std::initializer_list<Tensor> all) : tensors(all) {}

  Tensors tensors;
  /// Whether they are the items of the only output.
  bool is_sequence = false;
};

struct Operator {
  std::string_view name;  // after its domain and a dot, unless that is the default one
  Results (*convert)(Call&);
  /// Lower for an operator that has never changed, since models of just that one may state it.
  int64_t oldest = oldest_opset;
};
using Operators = std::vector<Operator>;

Operators elementwise_operators();
Operators indexing_operators();
Operators network_operators();
Operators reduction_operators();
Operators shape_operators();
Operators quantization_operators();
Operators sampling_operators();
Operators attention_operators();
Operators control_operators();
Operators recurrent_operators();
Operators window_operators();
Operators scattering_operators();
Operators ordering_operators();
Operators signal_operators();
Operators random_operators();
Operators sequence_operators();
Operators bit_operators();
Operators text_operators();
Operators region_operators();
Operators product_operators();
Operators contrib_operators();
Operators contrib_attention_operators();
Operators contrib_quantization_operators();

/// These read the attributes that operators on windows share.
ops::WindowOptions window_options(Call& node, const Tensor& x, const Shape& size);
Shape filter_size(Call& node, const Tensor& weight);
/// Convolves under the attributes that Conv and its integer forms share.
Tensor convolve(Call& node, const Tensor& x, const Tensor& weight, const OptionalTensor& bias);

Results reshape_to(Call& node);

/// Null for an operator that Kiln lacks.
const Operator* find_operator(const NodeProto& node);

/// Throws an Error that lists every operator of the model that Kiln lacks.
void expect_supported(const ModelProto& model);

}  // namespace kiln::onnx
