#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Results slice_axes(Call& node) {
  const auto starts = node.moved_dims("starts", 1, 10), ends = node.moved_dims("ends", 2, 10);
  if (!starts || !ends) fail("expected starts and ends");
  const size_t count = starts->size();
  const Ints axes = node.moved_ints("axes", 3, 10).value_or(first_axes(count));
  const Ints steps = node.has(4) ? node.ints(4) : Ints(count, 1);
  if (ends->size() != count || axes.size() != count || steps.size() != count)
    fail("expected as many ends, axes and steps as starts");
  Tensor x = node[0];
  for (size_t i = 0; i < count; ++i) {
    Dim start = (*starts)[i];
    // Unlike Python, ONNX takes the first element when it steps backward from before the start.
    if (steps[i] < 0 && !provably_at_most(-1, start)) start = max(start, -max(x.size(axes[i]), 1));
    x = slice(x, axes[i], start, (*ends)[i], steps[i]);
  }
  return x;
}

Results pad_axes(Call& node) {
  const Tensor x = node[0];
  const Shape pads = node.opset() < 11 ? to_shape(node.required<Ints>(node.opset() < 2 ? "paddings" : "pads"))
                                       : node.dims(1);
  const Ints axes = node.has(3) ? axis_indices(node.ints(3), x.rank()) : first_axes(x.rank());
  if (pads.size() != 2 * axes.size()) fail("expected {} pads, got {}", 2 * axes.size(), to_string(pads));
  Shape before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  const Tensor value = node.has(2) ? node[2] : full({}, node.number("value", 0), x.dtype());
  const std::string_view mode = node.choice("mode", {"constant", "edge", "reflect", "wrap"});
  if (mode == "constant") return pad(x, before, after, value);
  return pad(x, before, after,
             mode == "edge"   ? PadMode::edge
             : mode == "wrap" ? PadMode::wrap
                              : PadMode::reflect);
}

Results center_crop_pad(Call& node) {
  const Tensor x = node[0];
  const Shape sizes = node.dims(1);
  const Ints axes = axis_indices(node.ints("axes", first_axes(x.rank())), x.rank());
  if (sizes.size() != axes.size()) fail("expected {} sizes, got {}", axes.size(), to_string(sizes));
  Shape before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim change = sizes[i] - x.size(axes[i]);
    before[axes[i]] = floor_div(max(change, 0), 2) - floor_div(max(-change, 0), 2);
    after[axes[i]] = change - before[axes[i]];
  }
  return pad(x, before, after, 0);
}

Results triangle(Call& node) {
  const Tensor diagonal = node.has(1) ? reshape(node[1], {}) : full({}, 0);
  return node.flag("upper", true) ? triu(node[0], diagonal) : tril(node[0], diagonal);
}

Results one_hot_values(Call& node) {
  const Tensor hot = one_hot(cast(node[0], DType::i64), node.dim(1), node.integer("axis", -1));
  return where(hot, select(node[2], 0, 1), select(node[2], 0, 0));
}

Results reverse_sequence(Call& node) {
  const Tensor x = node[0];
  const int64_t time = node.integer("time_axis", 0);
  const Tensor lengths = along_axis(node[1], node.integer("batch_axis", 1), x.rank());
  const Tensor t = along_axis(arange(x.size(time)), time, x.rank());
  return gather(x, broadcast_to(where(t < lengths, lengths - 1 - t, t), x.shape()), time);
}

}  // namespace

Operators indexing_operators() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Gather", [](Call& node) -> Results { return take(node[0], node[1], node.integer("axis", 0)); }},
      {"GatherElements",
       [](Call& node) -> Results { return gather(node[0], node[1], node.integer("axis", 0)); }},
      {"GatherND",
       [](Call& node) -> Results { return gather_nd(node[0], node[1], node.integer("batch_dims", 0)); }},
      {"OneHot", one_hot_values},
      {"Pad", pad_axes},
      {"ReverseSequence", reverse_sequence},
      {"Slice", slice_axes},
      {"Trilu", triangle},
  };
}

}  // namespace kiln::onnx
