// Reshape, in whose sizes 0 stands for the input's size on that axis, and -1 for whatever is left.

#include <algorithm>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/analysis/symbols.h"

namespace kiln::onnx {
namespace {

using namespace ops;

bool may_be_zero(Dim size) { return !provably_different(size, 0); }

bool has_products(const std::vector<NodeProto>& nodes) {
  return std::ranges::any_of(nodes, [](const NodeProto& node) {
    for (const std::string_view kind :
         {"MatMul", "Gemm", "Conv", "Attention", "Einsum", "LSTM", "GRU", "RNN"})
      if (node.op_type.find(kind) != std::string_view::npos) return true;
    return std::ranges::any_of(node.attributes, [](const AttributeProto& attribute) {
      const auto* graph = std::get_if<GraphProto>(&attribute.value);
      return graph && has_products(graph->nodes);
    });
  });
}

bool has_products(const ModelProto& model) {
  return has_products(model.graph.nodes) ||
         std::ranges::any_of(model.functions,
                             [](const FunctionProto& own) { return has_products(own.nodes); });
}

/// `size == 0 ? otherwise : size`.
Dim unless_zero(Dim size, Dim otherwise) { return stretch(size + 1, otherwise + 1) - 1; }

/// Resolves the zeros among a Reshape's sizes, also those that a free dimension makes only in some runs.
class Zeros {
 public:
  Zeros(Call& node, Shape sizes) : node_(node), input_(node[0].shape()), sizes_(std::move(sizes)) {
    for (size_t axis = 0; axis < sizes_.size(); ++axis)
      if (sizes_[axis] == 0) sizes_[axis] = node[0].size(axis);
  }

  Shape resolved() const {
    Shape shape = sizes_;
    for (size_t axis = 0; axis < std::min(shape.size(), input_.size()); ++axis) {
      if (!may_stand_for_another(axis)) continue;
      // Networks fold and unfold their batches in every layer, and their kernels fuse only as long as the
      // sizes stay plain. There a zero leaves just an empty tensor in doubt, which the run refuses.
      if (is_foreign(shape[axis]) || !has_products(node_.scope().file().proto()))
        shape[axis] = unless_zero(shape[axis], input_[axis]);
      else
        refuse_in_doubt(axis);
    }
    return shape;
  }

 private:
  bool has_open_size() const { return std::ranges::count(sizes_, Dim(-1)) > 0; }

  /// Whether the size can be 0 where the input's is not, in a run whose elements then still fit.
  bool may_stand_for_another(size_t axis) const {
    const Dim size = sizes_[axis];
    const auto divides = [&](Dim multiple) { return floor_div(multiple, size) * size == multiple; };
    if (!may_be_zero(size) || divides(input_[axis])) return false;
    if (has_open_size() || !divides(product(input_))) return true;
    // The input is empty then, so another axis must stay empty.
    for (size_t other = 0; other < std::min(sizes_.size(), input_.size()); ++other)
      if (other != axis && may_be_zero(sizes_[other]) && may_be_zero(input_[other])) return true;
    return false;
  }

  /// Whether it comes from free dimensions of which the input knows nothing.
  bool is_foreign(Dim size) const {
    Shape symbols;
    for (const Dim own : input_) own.collect_symbols(symbols);
    return !mentions(size, symbols);
  }

  /// A 0 may be taken at its word only where the input is empty, and ONNX's reading would not be.
  void refuse_in_doubt(size_t axis) const {
    Dim is_harmless = has_open_size() ? 0 : 1 - min(product(input_), 1);
    for (size_t other = 0; other < std::min(sizes_.size(), input_.size()); ++other)
      if (other != axis && may_be_zero(sizes_[other]) && may_be_zero(input_[other]))
        is_harmless = min(is_harmless, sizes_[other] + input_[other]);
    require_at_most(
        min(input_[axis], 1), sizes_[axis] + is_harmless,
        fmt::format("the size {} is 0, which would stand for the input's size {}; set allowzero, or "
                    "fix the dimensions with --dim",
                    brief(sizes_[axis]), brief(input_[axis])));
  }

  Call& node_;
  Shape input_;
  Shape sizes_;
};

Shape without_zeros(Call& node, const Shape& sizes) {
  return node.flag("allowzero") ? sizes : Zeros(node, sizes).resolved();
}

/// What 0 and -1 stand for is worked out on tensors, so that each late size is one plain symbol.
Results reshape_late(Call& node) {
  const Tensor x = node[0];
  Tensors sizes = node.elements(1);
  Shape shape;
  for (const Tensor& size : sizes) shape.push_back(known_dims(size).value_or(Shape{-1}).front());
  shape = without_zeros(node, shape);

  Tensor others = ones({}, DType::i64);
  Ints late_axes;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    Tensor& size = sizes[axis];
    if (known_dims(size)) {
      size = full({}, shape[axis]);
    } else {
      late_axes.push_back(axis);
      if (!node.flag("allowzero") && axis < x.rank()) size = where(size == 0, x.size(axis), size);
    }
    others = others * abs(size);
  }
  const Tensor rest = floor_divide(x.type().elements(), maximum(others, 1));
  for (const int64_t axis : late_axes) shape[axis] = to_size(where(sizes[axis] == -1, rest, sizes[axis]));
  return reshape(x, shape);
}

}  // namespace

Results reshape_to(Call& node) {
  return node.is_late(1) ? reshape_late(node) : reshape(node[0], without_zeros(node, node.dims(1)));
}

}  // namespace kiln::onnx
