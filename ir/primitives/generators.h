// Primitives that take no operands.
#pragma once

#include "kiln/ir/op.h"

namespace kiln {

struct Constant {
  Literal value;
  bool is_remote = false;  // it stays in the file, and only `fetch` and `fetch_rows` read it

  static std::string_view name() { return "constant"; }
  static constexpr OpKind kind = OpKind::placed;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"value", &value}, {"remote", &is_remote}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation&) const { return value.array(); }
};

/// A small integer tensor whose elements follow from the dimensions.
struct Dims {
  DType dtype = DType::i64;
  Ints shape;
  Shape values;

  static std::string_view name() { return "dims"; }
  static constexpr OpKind kind = OpKind::table;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"dtype", &dtype}, {"shape", &shape}, {"values", &values}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const { return Array::of(dtype, shape, in.value_of(values)); }
};

/// The i64 tensor whose every element is `offset + sum(index * strides)`.
struct Iota {
  Shape shape;
  Shape strides;
  Dim offset;

  static std::string_view name() { return "iota"; }
  static constexpr OpKind kind = OpKind::element;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"shape", &shape}, {"strides", &strides}, {"offset", &offset}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// Undefined elements, for `update` to fill.
struct Empty {
  DType dtype = DType::f32;
  Shape shape;

  static std::string_view name() { return "empty"; }
  static constexpr OpKind kind = OpKind::placed;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"dtype", &dtype}, {"shape", &shape}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const { return in.new_result(); }
};

}  // namespace kiln
