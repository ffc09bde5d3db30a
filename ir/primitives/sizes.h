// Sizes and positions that depend on data.
#pragma once

#include "kiln/ir/op.h"

namespace kiln {

/// (value): gives a new symbol the value of an i64 scalar. The nodes after this one may use the symbol
/// wherever they take a dimension. A value beyond `limit` or the symbol's bounds fails the run.
struct DefineSize {
  Dim size;
  Dim limit = unbounded;
  std::string meaning = "a size";  // for that error

  static std::string_view name() { return "define_size"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"size", &size}, {"limit", &limit}, {"meaning", &meaning}}; }
  std::vector<Effect> effects() const { return {definition_of(size)}; }
  std::vector<TensorType> infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;

  Dim largest() const { return min(limit, size.bounds().max); }
  /// The effect of a node that gives `symbol` its value.
  static Effect definition_of(Dim symbol);
};

}  // namespace kiln
