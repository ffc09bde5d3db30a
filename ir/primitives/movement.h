// Primitives that rearrange elements and compute nothing.
#pragma once

#include "kiln/ir/op.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln {

struct Reshape {
  Shape shape;

  static std::string_view name() { return "reshape"; }
  static constexpr OpKind kind = OpKind::view;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"shape", &shape}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const { return in[0].reshaped(in.result_shape()); }
};

/// Axis `i` of the result is axis `permutation[i]` of the operand.
struct Transpose {
  Ints permutation;

  static std::string_view name() { return "transpose"; }
  static constexpr OpKind kind = OpKind::view;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"permutation", &permutation}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// Repeats axes of size 1, symbolic ones that turn out to be 1 included. The rank stays.
struct Broadcast {
  Shape shape;

  static std::string_view name() { return "broadcast"; }
  static constexpr OpKind kind = OpKind::view;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"shape", &shape}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// Takes `shape[i]` elements of each axis, from `starts[i]` on in steps of `steps[i]`, which may be negative.
struct Slice {
  Shape starts;
  Ints steps;
  Shape shape;

  static std::string_view name() { return "slice"; }
  static constexpr OpKind kind = OpKind::view;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"starts", &starts}, {"steps", &steps}, {"shape", &shape}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// Reads the operand's elements, whatever its shape, through an index map.
struct View {
  IndexMap map;

  static std::string_view name() { return "view"; }
  static constexpr OpKind kind = OpKind::view;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {{"shape", &map.shape}, {"strides", &map.strides}, {"offset", &map.offset}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// (destination, values): the destination, with `values` written through an index map that never
/// names an element twice.
struct Update {
  IndexMap map;
  /// The last two elements of the destination, an f32 at most 0 and one at least 0, widen to hold each value
  /// between them. A NaN reaches both.
  bool tracks_range = false;

  static std::string_view name() { return "update"; }
  static constexpr OpKind kind = OpKind::store;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {{"shape", &map.shape},
            {"strides", &map.strides},
            {"offset", &map.offset},
            {"tracks_range", &tracks_range}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

struct Concat {
  int64_t axis = 0;

  static std::string_view name() { return "concat"; }
  static constexpr OpKind kind = OpKind::transient;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"axis", &axis}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// (tensor, scalar): surrounds each axis with `before` and `after` copies of the scalar.
struct Pad {
  Shape before;
  Shape after;

  static std::string_view name() { return "pad"; }
  static constexpr OpKind kind = OpKind::transient;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"before", &before}, {"after", &after}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// Given where a view op's operand comes from, where its result does; nothing if no index map says that.
std::optional<IndexMap> map_through(const Op& view, const IndexMap& operand);

/// Where a block of `shape` lies when it is put at `starts` in a dense tensor.
IndexMap block_of(const Shape& whole, const Shape& starts, const Shape& shape);

/// Fails unless the map has a stride for each axis and, where sizes are known, stays in `elements`.
void expect_valid_map(const IndexMap& map, Dim elements);

}  // namespace kiln
