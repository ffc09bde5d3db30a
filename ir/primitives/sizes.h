// Sizes and positions that get their values while the program runs.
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

/// Gives each new symbol in turn the value of an expression, clamped to between 0 and its limit. Both may use
/// the symbols before it. That keeps the sizes of a loop's trips short, and plain to bound.
struct NameSizes {
  Shape sizes;
  Shape values;
  Shape limits;

  static std::string_view name() { return "name_sizes"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"sizes", &sizes}, {"values", &values}, {"limits", &limits}}; }
  std::vector<Effect> effects() const;
  std::vector<TensorType> infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;

  Dim largest(size_t which) const { return min(limits[which], sizes[which].bounds().max); }
};

}  // namespace kiln
