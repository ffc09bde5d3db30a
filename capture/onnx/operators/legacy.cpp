// The forms that operators had before opset 7, and the experimental ones that ONNX Runtime still runs.

#include "kiln/capture/onnx/activations.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// The second operand lay along the first from `axis` on, or else along its last axes.
Results aligned_binary(Call& node) {
  const Tensor a = node[0], b = node[1];
  const int64_t axis = node.integer("axis", a.rank() - b.rank());
  if (node.flag("broadcast") && b.type().elements() != 1) {
    if (axis < 0 || axis + b.rank() > a.rank())
      fail("{} does not fit {} from axis {}", b.type(), a.type(), axis);
    node.replace(1, reshape(b, joined(b.shape(), Shape(a.rank() - axis - b.rank(), 1))));
  }
  return convert_as(node.proto().op_type, node);
}

/// For an attribute that never changed a result in inference.
Results without(Call& node, std::string_view attribute) {
  node.ignore(attribute);
  return convert_as(node.proto().op_type, node);
}

Results in_test_mode(Call& node) { return without(node, "is_test"); }
Results recurrent(Call& node) { return without(node, "output_sequence"); }

Results channel_slopes(Call& node) {
  const Tensor x = node[0], slopes = node[1];
  return leaky_relu(x, slopes.rank() == 1 && x.rank() > 1 ? along_axis(slopes, 1, x.rank()) : slopes);
}

Results cast_by_name(Call& node) {
  static const std::map<std::string_view, DType> types{
      {"BOOL", DType::boolean}, {"DOUBLE", DType::f64}, {"FLOAT", DType::f32},  {"FLOAT16", DType::f16},
      {"INT8", DType::i8},      {"INT16", DType::i16},  {"INT32", DType::i32},  {"INT64", DType::i64},
      {"UINT8", DType::u8},     {"UINT16", DType::u16}, {"UINT32", DType::u32}, {"UINT64", DType::u64}};
  const std::string_view name = node.required<std::string_view>("to");
  if (!types.contains(name)) fail("the element type {} is not supported", name);
  return cast(node[0], types.at(name));
}

Results reshape_by_attribute(Call& node) {
  Shape shape = to_shape(node.required<Ints>("shape"));
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 0) shape[axis] = node[0].size(axis);
  return reshape(node[0], shape);
}

Results tile_one_axis(Call& node) {
  return tile(node[0], with_size(Shape(node[0].rank(), 1), node.integer(2), node.dim(1)));
}

Results normalize_images(Call& node) {
  const Tensor x = widened(node[0]);
  const Ints axes = node.flag("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  const Tensor centred = x - mean(x, axes, true);
  return narrowed(node.flag("normalize_variance", true) ? centred / sqrt(var(x, axes, true)) : centred,
                  node[0]);
}

Results crop(Call& node) {
  const Tensor x = node[0];
  const Ints &border = node.required<Ints>("border"), size = node.ints("scale", {});
  if (border.size() != 4 || (!size.empty() && size.size() != 2))
    fail("expected 4 borders, and no scale or one of 2 sizes");
  const Tensor rows = narrow(x, 2, border[1], size.empty() ? x.size(2) - border[1] - border[3] : size[0]);
  return narrow(rows, 3, border[0], size.empty() ? x.size(3) - border[0] - border[2] : size[1]);
}

Results dynamic_slice_axes(Call& node) {
  const Shape starts = node.dims(1), ends = node.dims(2);
  const Ints axes = node.has(3) ? node.ints(3) : first_axes(std::ssize(starts));
  if (ends.size() != starts.size() || axes.size() != starts.size())
    fail("expected as many ends and axes as starts");
  Tensor x = node[0];
  for (size_t i = 0; i < axes.size(); ++i) x = slice(x, axes[i], starts[i], ends[i]);
  return x;
}

Results scale_image(Call& node) {
  const Tensor scaled = node[0] * node.number("scale", 1);
  const auto* bias = node.find<std::vector<double>>("bias");
  return bias ? scaled + along_axis(constant(Array::of(scaled.dtype(), {std::ssize(*bias)}, *bias)), 1,
                                    scaled.rank())
              : scaled;
}

Results activation(Call& node) { return activation_of(node, node.proto().op_type, "")(node[0]); }

}  // namespace

Operators legacy_operators() {
  return {
      {"Add", aligned_binary, 7},
      {"Affine", activation},
      {"And", aligned_binary, 7},
      {"BatchNormalization", in_test_mode, 7},
      {"Cast", cast_by_name, 6},
      {"Concat", [](Call& node) -> Results { return concat(node.inputs(), node.integer("axis", 1)); }, 4},
      {"Crop", crop},
      {"Div", aligned_binary, 7},
      {"Dropout", in_test_mode, 7},
      {"DynamicSlice", dynamic_slice_axes},
      {"Equal", aligned_binary, 7},
      {"GRU", recurrent, 7},
      {"Gemm", [](Call& node) { return without(node, "broadcast"); }, 7},
      {"Greater", aligned_binary, 7},
      {"ImageScaler", scale_image},
      {"LSTM", recurrent, 7},
      {"Less", aligned_binary, 7},
      {"MeanVarianceNormalization", normalize_images, 9},
      {"MemcpyFromHost", [](Call& node) -> Results { return node.datum(0); }},
      {"MemcpyToHost", [](Call& node) -> Results { return node.datum(0); }},
      {"Mul", aligned_binary, 7},
      {"Or", aligned_binary, 7},
      {"PRelu", channel_slopes, 7},
      {"ParametricSoftplus", activation},
      {"Pow", aligned_binary, 7},
      {"RNN", recurrent, 7},
      {"Reshape", reshape_by_attribute, 5},
      {"Scale", [](Call& node) -> Results { return node[0] * node.number("scale", 1); }},
      {"ScaledTanh", activation},
      {"Sub", aligned_binary, 7},
      {"Tile", tile_one_axis, 6},
      {"Xor", aligned_binary, 7},
  };
}

}  // namespace kiln::onnx
