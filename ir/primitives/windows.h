// Primitives that slide a window over a tensor of shape [batch, spatial..., channels].
#pragma once

#include "kiln/ir/primitives/rows.h"

namespace kiln {

/// Each member has one entry for each spatial axis.
struct Window {
  Ints size;
  Ints strides;
  Ints dilations;
  Shape pad_before;
  Shape pad_after;

  size_t rank() const { return size.size(); }
  bool is_padded() const { return pad_before != Shape(rank()) || pad_after != Shape(rank()); }
  Attributes attributes();
  /// [batch, spatial...] of the result for the first operand.
  Shape infer_positions(Inference& in) const;
};

/// (input, filter): the filter is [window..., input channels of one group, output channels].
struct Conv {
  Window window;
  int64_t groups = 1;

  static std::string_view name() { return "conv"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return joined(window.attributes(), {{"groups", &groups}}); }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return {.multiply_adds = out.elements() * product(part(in[1].shape, 0, -1))};
  }

  /// Whether each output channel reads just its own input channel.
  bool is_depthwise(const Shape& filter) const {
    return groups > 1 && filter.back() == groups && filter[window.rank()] == 1;
  }
};

/// Reduces each window. Padding takes no part.
struct Pool {
  Reduction reduction = Reduction::max;
  Window window;

  static std::string_view name() { return "pool"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return joined<Attribute>({{"reduction", Choice(&reduction, reduction_names)}}, window.attributes());
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& /*in*/, const TensorType& out) const {
    return {.operations = out.elements() * product(window.size)};
  }
};

}  // namespace kiln
