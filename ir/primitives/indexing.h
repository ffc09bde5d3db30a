// Primitives whose addresses come from a tensor.
#pragma once

#include "kiln/ir/op.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln {

/// (data, indices): element `i` is `data[map(i) + indices[i] * stride]`, with `data` taken flat.
/// The indices have the result's shape, usually by broadcasting, so this is at once a take, a gather
/// of elements and a dynamic slice. An index outside [0, limit) fails the run.
struct Gather {
  IndexMap map;
  Dim stride;
  Dim limit;
  bool wraps = true;      // a negative index counts from `limit`
  bool in_range = false;  // a promise that the indices are good, so that it may run within a commit
  bool in_panels =
      false;  // `data` is what `pack` gives, an index names a column, and `stride` leads to the next panel
  /// Nothing, or a promise `[divisor, stride, least, most]` about a gather along one axis, as resizing has:
  /// the index at position `i` of that axis is `i / divisor * stride`, plus from `least` to `most`.
  Ints line;

  static std::string_view name() { return "gather"; }
  static constexpr OpKind kind = OpKind::element;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {{"shape", &map.shape},   {"strides", &map.strides}, {"offset", &map.offset},
            {"stride", &stride},     {"limit", &limit},         {"wraps", &wraps},
            {"in_range", &in_range}, {"in_panels", &in_panels}, {"line", &line}};
  }
  /// The axis of `data` along which it picks, if it keeps all the other axes as they are.
  std::optional<int64_t> axis_in(const Shape& data) const;
  /// Whether it gives whole rows of a matrix, as an embedding does.
  bool takes_rows_of(const Shape& data) const;
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// (indices): fails the run as a gather at these indices would.
struct CheckIndices {
  Dim limit;
  bool wraps = true;

  static std::string_view name() { return "check_indices"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"limit", &limit}, {"wraps", &wraps}}; }
  /// Its error reaches the user as a printed line does: it must not be lost, and ties no stages together.
  std::vector<Effect> effects() const { return {{Effect::Kind::write, {Resource::Kind::console, "errors"}}}; }
  Types infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;
};

/// The position that an index names on an axis of size `limit`, or nothing if it is out of range.
std::optional<int64_t> position_of(int64_t index, int64_t limit, bool wraps);

}  // namespace kiln
