// The operators that exporters take from ONNX Runtime's domain where ONNX had none.

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Results distances(Call& node) {
  const Tensor squares = sum(square(unsqueeze(node[0], {1}) - node[1]), -1);
  return node.choice("metric", {"sqeuclidean", "euclidean"}) == "euclidean" ? sqrt(squares) : squares;
}

Results pad_all_axes(Call& node) {
  const Tensor x = node[0];
  const Shape pads = node.dims(1), before = part(pads, 0, x.rank()), after = part(pads, x.rank());
  const Tensor value = node.has(2) ? node[2] : zeros({}, x.dtype());
  const std::string_view mode = node.choice("mode", {"constant", "edge", "reflect"});
  return mode == "constant" ? pad(x, before, after, value)
                            : pad(x, before, after, mode == "edge" ? PadMode::edge : PadMode::reflect);
}

Results range(Call& node) {
  if (node.has(2)) return convert_as("Range", node);
  const Tensor start = reshape(node[0], {});
  return start + cast(arange(to_size(cast(maximum(ceil(reshape(node[1], {}) - start), 0), DType::i64))),
                      start.dtype());
}

Results distinct(Call& node) {
  const Unique found = unique(node[0], 0, false);
  return {found.values, found.inverse, found.counts};
}

/// TensorFlow's: each box is (y1, x1, y2, x2), in shares of the image.
Results crop_and_resize(Call& node) {
  const Tensor x = node[0], boxes = node[1];
  const Shape sizes = node.dims(3);
  if (sizes.size() != 2) fail("expected a height and a width to crop to, got {}", to_string(sizes));
  const bool is_nearest = node.choice("mode", {"bilinear", "nearest"}) == "nearest";
  const Tensor images = reshape(node[2], {boxes.size(0), 1, 1}), pixels = moveaxis(x, 1, -1);
  const auto positions = [&](int64_t axis) {
    const Tensor first = narrow(boxes, 1, axis, 1), span = narrow(boxes, 1, axis + 2, 1) - first;
    const Dim last = x.size(2 + axis) - 1, steps = sizes[axis] - 1;
    const Tensor along =
        where(full({}, steps) > 0, first * last + arange(sizes[axis]) * (span * last / max(steps, 1)),
              (first + span / 2) * last);
    return unsqueeze(along, {2 - axis});
  };
  const Tensor down = positions(0), across = positions(1);
  const auto pixel = [&](const Tensor& row, const Tensor& column) {
    return index(pixels, {images, clip(cast(row, DType::i64), 0, x.size(2) - 1),
                          clip(cast(column, DType::i64), 0, x.size(3) - 1)});
  };
  const auto blend = [](const Tensor& at, const std::function<Tensor(const Tensor&)>& sample) {
    const Tensor before = sample(floor(at));
    return before + (sample(ceil(at)) - before) * unsqueeze(at - floor(at), {-1});
  };
  const Tensor crops =
      is_nearest ? pixel(floor(down + 0.5), floor(across + 0.5)) : blend(down, [&](const Tensor& row) {
        return blend(across, [&](const Tensor& column) { return pixel(row, column); });
      });
  const Tensor is_inside = (down >= 0) & (down <= x.size(2) - 1) & (across >= 0) & (across <= x.size(3) - 1);
  return moveaxis(where(unsqueeze(is_inside, {-1}), crops, node.number("extrapolation_value", 0)), -1, 1);
}

}  // namespace

Operators contrib_tensor_operators() {
  return {
      {"com.microsoft.CDist", distances},
      {"com.microsoft.CropAndResize", crop_and_resize},
      {"com.microsoft.ExpandDims",
       [](Call& node) -> Results { return unsqueeze(node[0], {node.integer(1)}); }},
      {"com.microsoft.GatherND", [](Call& node) { return convert_as("GatherND", node); }},
      {"com.microsoft.Inverse", [](Call& node) -> Results { return inverse(node[0]); }},
      {"com.microsoft.Pad", pad_all_axes},
      {"com.microsoft.Range", range},
      {"com.microsoft.Trilu", [](Call& node) { return convert_as("Trilu", node); }},
      {"com.microsoft.UnfoldTensor",
       [](Call& node) -> Results {
         return unfold(node[0], node.integer("dim", -1), node.required<int64_t>("size"),
                       node.integer("step", 1));
       }},
      {"com.microsoft.Unique", distinct},
  };
}

}  // namespace kiln::onnx
