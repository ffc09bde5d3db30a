// The table of ONNX operators. Each file of operators/ holds the rows of one family.
#pragma once

#include "kiln/capture/onnx/call.h"
#include "kiln/capture/ops/windows.h"

namespace kiln::onnx {

/// A node's outputs, in order. Those at the end that Kiln does not compute are left out.
struct Results {
  Results(Datum only) : data{std::move(only)} {}
  Results(const Tensor& only) : data{only} {}
  Results(const Sequence& only) : data{only} {}
  Results(const Labelled& only) : data{only} {}
  Results(Data all) : data(std::move(all)) {}
  Results(const Tensors& all) : data(all.begin(), all.end()) {}
  Results(std::initializer_list<Tensor> all) : data(all.begin(), all.end()) {}

  Tensor first() const { return std::get<Tensor>(data.front()); }

  Data data;
};

struct Operator {
  std::string_view name;  // after its domain and a dot, unless that is the default one
  Results (*convert)(Call&);
  /// For an old form: the opset in which the next row of this name takes over.
  int64_t until = unbounded;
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
Operators legacy_operators();
Operators packed_weight_operators();
Operators contrib_fused_operators();
Operators contrib_attention_operators();
Operators contrib_quantization_operators();
Operators contrib_weight_operators();
Operators contrib_tensor_operators();
Operators ml_feature_operators();
Operators ml_label_operators();
Operators ml_linear_operators();
Operators ml_svm_operators();
Operators ml_tree_operators();

/// These read the attributes that operators on windows share.
ops::WindowOptions window_options(Call& node, const Tensor& x, const Shape& size);
Shape filter_size(Call& node, const Tensor& weight);
/// Convolves under the attributes that Conv and its integer forms share.
Tensor convolve(Call& node, const Tensor& x, const Tensor& weight, const OptionalTensor& bias);

Results reshape_to(Call& node);

/// The version of a domain's operators. As in ONNX Runtime, it is the newest if the model states none.
int64_t opset_of(std::string_view domain, const Opsets& opsets);

/// Null for an operator that Kiln lacks.
const Operator* find_operator(const NodeProto& node, int64_t opset);
/// Converts a node as the newest form of one of ONNX's own operators.
Results convert_as(std::string_view name, Call& node);
/// An operator that only moves elements moves strings too, as their positions among the labels.
Results convert_with_labels(const Operator& row, Call& node);

/// Throws an Error that lists every operator of the model that Kiln lacks.
void expect_supported(const ModelProto& model);

}  // namespace kiln::onnx
