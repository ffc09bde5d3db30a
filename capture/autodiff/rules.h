// The gradient rules, one for each primitive. They are written with the op functions, so that a backward
// pass is ordinary GraphIr and can itself be differentiated.
#pragma once

#include "kiln/capture/autodiff/tape.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln::autodiff {

/// A node as its rule sees it, on the way back.
class Step {
 public:
  Step(Tape& tape, const Node& node) : tape_(tape), node_(node) {}

  const Node& node() const { return node_; }
  Tensor operator[](size_t operand) const;
  Tensors operands() const;
  Tensor result(size_t position = 0) const;
  Tensors results() const;
  /// That of the only result.
  Tensor gradient() const { return *gradients()[0]; }
  Gradients gradients() const;

  bool wants(size_t operand) const { return tape_.varying_.contains(node_.operand(operand)); }
  /// The positions of the operands that want a gradient.
  Ints wanted() const;
  /// Adds to an operand's gradient, if it wants one.
  void give(size_t operand, const Tensor& gradient);
  /// Takes away what an operand has been given so far, for a rule that adds to it in place and gives it back.
  OptionalTensor take_total(size_t operand);
  /// The nodes that run between this one and its rule.
  std::span<const Node* const> later_nodes() const;

 private:
  Tape& tape_;
  const Node& node_;
};

/// Gives the node's operands their gradients. Each primitive that `has_gradient` specialises this, or Kiln
/// does not link.
template <Primitive P>
  requires(P::has_gradient)
void pull_back(const P& op, Step& step);

/// The transpose of a view: `total`, or zeros of `type`, with each of `values` added where `map` points.
Tensor added_through(const IndexMap& map, const Tensor& values, const OptionalTensor& total,
                     const TensorType& type);

/// The gradient of the operand of a `reduce`, given its result and that result's gradient.
Tensor through_reduction(const Reduce& reduce, const Tensor& x, const Tensor& result, const Tensor& gradient);

/// `x` with ones for its zeros.
Tensor nonzero_factors(const Tensor& x);
/// A product without its factor `x`, given the product of its nonzero factors and the number of the others.
Tensor product_without(const Tensor& x, const Tensor& nonzero_product, const Tensor& zero_count);

}  // namespace kiln::autodiff
