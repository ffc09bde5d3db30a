// ONNX Runtime's CPU provider computes a chain of f16 nodes in f32, and rounds only what leaves the chain.
// Models depend on that: the squares in a written-out layer norm pass the largest f16 from 256 on.
#pragma once

#include <unordered_map>

#include "kiln/capture/onnx/file/proto.h"
#include "kiln/capture/tensor.h"

namespace kiln::onnx {

class Scope;

/// The f32 results behind the f16 values of one scope.
class HalfChains {
 public:
  /// Whether a node takes its f16 inputs as f32.
  bool includes(const NodeProto& node, Scope& scope) const;
  /// What such a node takes for the input of that name.
  Tensor unrounded(std::string_view name, const Tensor& input) const;
  /// Gives the result of such a node the type that the model expects.
  Tensor rounded(const NodeProto& node, const Tensor& result);

 private:
  std::unordered_map<std::string_view, Tensor> unrounded_;
};

}  // namespace kiln::onnx
