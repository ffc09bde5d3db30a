#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "kiln/capture/onnx/file/sparse.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Results constant_value(Call& node) {
  ModelFile& file = node.scope().file();
  if (const auto* dense = node.find<TensorProto>("value")) return load_constant(file, *dense);
  if (const auto* sparse = node.find<SparseTensorProto>("sparse_value")) {
    const std::optional<Array> dense = densified(file, *sparse);
    return dense ? constant(*dense) : scattered(file, *sparse);
  }
  if (const auto* one = node.find<int64_t>("value_int")) return full({}, *one);
  if (const auto* one = node.find<double>("value_float")) return full({}, *one);
  if (const auto* list = node.find<Ints>("value_ints"))
    return constant(Array::of(DType::i64, {std::ssize(*list)}, *list));
  if (const auto* list = node.find<std::vector<double>>("value_floats"))
    return constant(Array::of(DType::f32, {std::ssize(*list)}, *list));
  if (const auto* one = node.find<std::string_view>("value_string")) return labelled({std::string(*one)}, {});
  if (const auto* list = node.find<Names>("value_strings"))
    return labelled({list->begin(), list->end()}, {std::ssize(*list)});
  fail("the constant has no value");
}

Results shape_of(Call& node) {
  const Tensor x = node[0];
  const int64_t start = node.integer("start", 0), end = node.integer("end", x.rank());
  return slice(from_dims(x.shape(), {x.rank()}), 0, start, end);
}

Results transpose_axes(Call& node) {
  Ints reversed = first_axes(node[0].rank());
  std::ranges::reverse(reversed);
  return permute(node[0], node.ints("perm", reversed));
}

Results unsqueeze_axes(Call& node) {
  return unsqueeze(node[0], node.opset() < 13 ? node.required<Ints>("axes") : node.ints(1));
}

Results split_axis(Call& node) {
  const Tensor x = node[0];
  const int64_t axis = node.integer("axis", 0), count = node.integer("num_outputs", node.output_count());
  if (const auto sizes = node.moved_dims("split", 1, 13)) {
    if (std::cmp_not_equal(sizes->size(), node.output_count()))
      fail("cannot split into {} pieces for {} outputs", sizes->size(), node.output_count());
    return split(x, *sizes, axis);
  }
  if (count != node.output_count() || count == 0)
    fail("cannot split into {} pieces for {} outputs", count, node.output_count());
  Shape sizes(count, ceil_div(x.size(axis), count));
  if (node.opset() >= 18) sizes.back() = x.size(axis) - sizes[0] * (count - 1);
  return split(x, sizes, axis);
}

Results tile_axes(Call& node) {
  const Shape repeats = node.dims(1);
  if (std::ssize(repeats) != node[0].rank())
    fail("expected {} repeats, got {}", node[0].rank(), repeats.size());
  return tile(node[0], repeats);
}

Results squeeze_axes(Call& node) {
  const Tensor x = node[0];
  if (const auto axes = node.moved_ints("axes", 1, 13); axes && !axes->empty()) return squeeze(x, *axes);
  Shape kept;
  for (const Dim size : x.shape())
    if (!node.decide({full({}, size) == 1, false, "an axis that is squeezed has size 1"}))
      kept.push_back(size);
  return reshape(x, kept);
}

Results flatten_to_matrix(Call& node) {
  const Tensor x = node[0];
  const int64_t axis = node.integer("axis", 1);
  if (axis < -x.rank() || axis > x.rank()) fail("axis {} is out of range for rank {}", axis, x.rank());
  return reshape(x, {product(part(x.shape(), 0, axis)), product(part(x.shape(), axis))});
}

Results constant_of_shape(Call& node) {
  const auto* value = node.find<TensorProto>("value");
  return full(node.dims(0), value ? reshape(constant(node.scope().file().load(*value)), {}) : zeros({}));
}

Results range(Call& node) {
  const DType dtype = node[0].dtype();
  node.ignore("stash_type");  // each element is computed by itself, in f64
  if (node.is_late(0) || node.is_late(1) || node.is_late(2) ||
      !is_static(known_dims(node[2]).value_or(Shape()))) {
    const auto wide = [&](size_t input) {
      return reshape(cast(node[input], is_float(dtype) ? DType::f64 : DType::i64), {});
    };
    const Tensor count =
        is_float(dtype) ? ceil((wide(1) - wide(0)) / wide(2)) : -floor_divide(wide(0) - wide(1), wide(2));
    return cast(wide(0) + arange(to_size(cast(maximum(count, 0), DType::i64))) * wide(2), dtype);
  }
  if (!is_float(dtype)) return cast(arange(node.dim(0), node.dim(1), node.integer(2)), dtype);
  const double start = node.number(0), step = node.number(2),
               count = std::ceil((node.number(1) - start) / step);
  if (!(std::abs(count) < 0x1p60)) fail("a range from {} in steps of {} has no end", start, step);
  return cast(start + cast(arange(static_cast<int64_t>(count)), DType::f64) * step, dtype);
}

Results eye_like(Call& node) {
  const Tensor x = node[0];
  if (x.rank() != 2) fail("expected a matrix, got {}", x.type());
  return eye(x.size(0), x.size(1), node.integer("k", 0), node.dtype("dtype", x.dtype()));
}

Results depth_to_space(Call& node) {
  const int64_t block = node.required<int64_t>("blocksize");
  const Tensor ordered = node.choice("mode", {"DCR", "CRD"}) == "DCR"
                             ? permute(unflatten(node[0], 1, {block, block, -1}), {0, 3, 4, 1, 5, 2})
                             : permute(unflatten(node[0], 1, {-1, block, block}), {0, 1, 4, 2, 5, 3});
  return flatten(flatten(ordered, 4, 5), 2, 3);
}

Results space_to_depth(Call& node) {
  const int64_t block = node.required<int64_t>("blocksize");
  const Tensor blocks = unflatten(unflatten(node[0], 3, {-1, block}), 2, {-1, block});
  const bool channels_last = node.choice("mode", {"DCR", "CRD"}) == "DCR";
  return flatten(permute(blocks, channels_last ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4}), 1, 3);
}

/// `a - b * cos(t) + c * cos(2 * t)` over one period.
Results cosine_window(Call& node, double a, double b, double c = 0) {
  const Dim size = node.dim(0);
  const Tensor t = cast(arange(size), DType::f64) * (2 * std::numbers::pi) /
                   (node.flag("periodic", true) ? size : size - 1);
  return cast(a - b * cos(t) + c * cos(2 * t), node.dtype("output_datatype", DType::f32));
}

Results hamming_window(Call& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46);
  return cosine_window(node, node.number("alpha", 0.54), node.number("beta", 0.46));
}

}  // namespace

Operators shape_operators() {
  return {
      {"BlackmanWindow", [](Call& node) -> Results { return cosine_window(node, 0.42, 0.5, 0.08); }},
      {"Concat", [](Call& node) -> Results { return concat(node.inputs(), node.required<int64_t>("axis")); }},
      {"Constant", constant_value},
      {"ConstantOfShape", constant_of_shape},
      {"DepthToSpace", depth_to_space},
      {"Expand",
       [](Call& node) -> Results {
         return broadcast_to(node[0], broadcast_shapes(node[0].shape(), node.dims(1)));
       }},
      {"EyeLike", eye_like},
      {"Flatten", flatten_to_matrix},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](Call& node) -> Results { return cosine_window(node, 0.5, 0.5); }},
      {"Identity", [](Call& node) -> Results { return node.datum(0); }},
      {"Range", range},
      {"Reshape", reshape_to},
      {"Shape", shape_of},
      {"Size", [](Call& node) -> Results { return from_dims({node[0].type().elements()}, {}); }},
      {"SpaceToDepth", space_to_depth},
      {"Split", split_axis},
      {"Squeeze", squeeze_axes},
      {"Tile", tile_axes},
      {"Transpose", transpose_axes},
      {"Unsqueeze", unsqueeze_axes},
  };
}

}  // namespace kiln::onnx
