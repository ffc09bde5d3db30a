#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

ScatterOptions scatter_options(Call& node) {
  const std::string_view name = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  using enum Combine;
  return {name == "none"  ? replace
          : name == "add" ? sum
          : name == "mul" ? prod
          : name == "min" ? amin
          : name == "max" ? amax
                          : mean};
}

Results scatter_elements(Call& node) {
  return scatter(node[0], node[1], node[2], node.integer("axis", 0), scatter_options(node));
}

Results update_cache(Call& node) {
  const Tensor cache = node[0], update = node[1];
  const int64_t axis = axis_index(node.integer("axis", -2), cache.rank());
  if (axis == 0) fail("the sequence cannot lie along the batch axis");
  Tensor positions = along_axis(arange(update.size(axis)), axis, cache.rank());
  if (node.has(2)) positions = positions + along_axis(node[2], 0, cache.rank());
  if (node.choice("mode", {"linear", "circular"}) == "circular")
    positions = positions % max(cache.size(axis), 1);
  return scatter(cache, positions, update, axis, {.negative = NegativeIndex::out_of_range});
}

/// Unlike those of `max_unpool`, the indices count through the whole tensor.
Results unpool(Call& node) {
  const Tensor x = node[0];
  const Ints& size = node.required<Ints>("kernel_shape");
  const WindowOptions window = window_options(node, x, to_shape(size));
  Shape shape = x.shape();
  for (size_t i = 0; i < size.size(); ++i)
    shape[i + 2] =
        (shape[i + 2] - 1) * window.stride[i] + size[i] - window.padding[i] - window.padding_after[i];
  if (node.has(2)) shape = node.dims(2);
  const Tensor blank = zeros({product(shape)}, x.dtype());
  return reshape(put(blank, node[1], x, 0, {.negative = NegativeIndex::out_of_range}), shape);
}

Results columns_to_image(Call& node) {
  const Shape image = node.dims(1);
  const Ints size = node.ints(2);
  return col2im(node[0], image, size, window_options(node, zeros(joined({1, 1}, image)), to_shape(size)));
}

}  // namespace

Operators scattering_operators() {
  return {
      {"Col2Im", columns_to_image},
      {"MaxUnpool", unpool},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND",
       [](Call& node) -> Results { return scatter_nd(node[0], node[1], node[2], scatter_options(node)); }},
      {"TensorScatter", update_cache},
  };
}

}  // namespace kiln::onnx
