#include "kiln/capture/onnx/half_chains.h"

#include <algorithm>
#include <set>

#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops/elementwise.h"

namespace kiln::onnx {
namespace {

/// The operators whose f16 result would be rounded. Products are not among them, since their weights would
/// double in size.
bool starts_chain(std::string_view op_type) {
  static const std::set<std::string_view> names{"Add",
                                                "Cosh",
                                                "CumSum",
                                                "Div",
                                                "Erf",
                                                "Exp",
                                                "GlobalAveragePool",
                                                "Log",
                                                "LogSoftmax",
                                                "Mean",
                                                "Mul",
                                                "Pow",
                                                "Reciprocal",
                                                "ReduceL1",
                                                "ReduceL2",
                                                "ReduceLogSum",
                                                "ReduceLogSumExp",
                                                "ReduceMean",
                                                "ReduceProd",
                                                "ReduceSum",
                                                "ReduceSumSquare",
                                                "Sigmoid",
                                                "Sinh",
                                                "Softmax",
                                                "Softplus",
                                                "Sqrt",
                                                "Sub",
                                                "Sum",
                                                "Tanh"};
  return names.contains(op_type);
}

/// These gain nothing from f32 unless an input already is.
bool continues_chain(std::string_view op_type) {
  static const std::set<std::string_view> names{
      "Abs",      "AveragePool", "Cast",      "Ceil",      "Clip",        "Cos",
      "Equal",    "Expand",      "Flatten",   "Floor",     "Greater",     "GreaterOrEqual",
      "Identity", "IsInf",       "IsNaN",     "Less",      "LessOrEqual", "Max",
      "Min",      "Neg",         "ReduceMax", "ReduceMin", "Relu",        "Reshape",
      "Sin",      "Squeeze",     "Transpose", "Unsqueeze", "Where"};
  return names.contains(op_type);
}

}  // namespace

bool HalfChains::includes(const NodeProto& node, Scope& scope) const {
  if (!node.domain.empty() || node.inputs.empty() || node.outputs.size() != 1) return false;
  if (starts_chain(node.op_type))
    return scope.is_given(node.inputs[0]) && scope.tensor(node.inputs[0]).dtype() == DType::f16;
  return continues_chain(node.op_type) &&
         std::ranges::any_of(node.inputs, [&](std::string_view name) { return unrounded_.contains(name); });
}

Tensor HalfChains::unrounded(std::string_view name, const Tensor& input) const {
  if (const auto found = unrounded_.find(name); found != unrounded_.end()) return found->second;
  return input.dtype() == DType::f16 ? ops::cast(input, DType::f32) : input;
}

Tensor HalfChains::rounded(const NodeProto& node, const Tensor& result) {
  if (node.op_type == "Cast" && result.dtype() == DType::f16)
    unrounded_.emplace(node.outputs[0], unrounded_.at(node.inputs[0]));
  if (result.dtype() != DType::f32 || node.op_type == "Cast") return result;
  if (!node.outputs[0].empty()) unrounded_.emplace(node.outputs[0], result);
  return ops::cast(result, DType::f16);
}

}  // namespace kiln::onnx
