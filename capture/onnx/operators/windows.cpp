#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Ints per_axis(Call& node, std::string_view name, size_t count, int64_t otherwise) {
  const Ints list = node.ints(name, {});
  if (!list.empty() && list.size() != count) fail("expected {} {}, got {}", count, name, to_string(list));
  return list.empty() ? Ints(count, otherwise) : list;
}

std::string_view padding_mode(Call& node) {
  return node.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Results average_pool(Call& node) {
  const Ints& size = node.required<Ints>("kernel_shape");
  return avg_pool(node[0], size, window_options(node, node[0], to_shape(size)),
                  node.flag("count_include_pad"));
}

Results maximum_pool(Call& node) {
  const Tensor x = node[0];
  const Ints& size = node.required<Ints>("kernel_shape");
  const WindowOptions options = window_options(node, x, to_shape(size));
  const bool is_column_major = node.flag("storage_order");
  if (!node.wants(1)) return max_pool(x, size, options);
  // The indices count through the whole tensor, and the spatial axes may count in reverse order.
  IndexMap map = IndexMap::dense(x.shape());
  for (int64_t axis = 2; is_column_major && axis < x.rank(); ++axis)
    map.strides[axis] = product(part(x.shape(), 2, axis));
  const Tensor numbers = flatten(emit(Iota{map.shape, map.strides, 0}), 2),
               found = max_pool_indices(x, size, options);
  return {max_pool(x, size, options), reshape(gather(numbers, flatten(found, 2), 2), found.shape())};
}

Results power_pool(Call& node) {
  const Ints& size = node.required<Ints>("kernel_shape");
  return lp_pool(node[0], node.integer("p", 2), size, window_options(node, node[0], to_shape(size)));
}

Tensor convolve_transposed(Call& node, const OptionalTensor& bias, const std::optional<Shape>& pads) {
  const Tensor x = node[0];
  const Shape size = filter_size(node, node[1]);
  if (pads && pads->size() != 2 * size.size())
    fail("expected {} pads, got {}", 2 * size.size(), pads->size());
  WindowOptions options = window_options(node, x, size);
  if (pads) {
    options.padding = part(*pads, 0, std::ssize(size));
    options.padding_after = part(*pads, std::ssize(size));
  }
  const Ints extra = per_axis(node, "output_padding", size.size(), 0), wanted = node.ints("output_shape", {});
  if (!wanted.empty() && wanted.size() != size.size()) fail("expected {} sizes in output_shape", size.size());
  const std::string_view mode = padding_mode(node);
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const Dim length = x.size(axis + 2), stride = options.stride[axis];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Dim whole = (length - 1) * stride + (size[axis] - 1) * options.dilation[axis] + 1 + extra[axis];
      const Dim total = whole - (wanted.empty() ? length * stride : wanted[axis]), cut = max(total, 0);
      options.padding[axis] = mode == "SAME_UPPER" ? floor_div(cut, 2) : ceil_div(cut, 2);
      options.padding_after[axis] = (wanted.empty() ? cut : total) - options.padding[axis];
    }
    options.padding_after[axis] += -Dim(extra[axis]);
  }
  return conv_transpose(x, node[1], bias, options, node.integer("group", 1));
}

Results causal_convolution(Call& node) {
  const Tensor x = node[0], weight = node[1];
  const int64_t dilation = node.integer("dilation", 1);
  const Dim history = (weight.size(2) - 1) * dilation;
  const Tensor past = node.has(3) ? node[3] : zeros(with_size(x.shape(), 2, history), x.dtype());
  require_equal(past.size(2), history, "the past state must be as long as the filter reaches back");
  const Tensor all = concat({past, x}, 2);
  const Tensor y = conv(all, weight, node.optional(2), {.dilation = {dilation}}, weight.size(0).constant());
  return {node.choice("activation", {"none", "silu", "swish"}) == "none" ? y : silu(y),
          narrow(all, 2, x.size(2), history)};
}

}  // namespace

WindowOptions window_options(Call& node, const Tensor& x, const Shape& size) {
  const int64_t rank = std::ssize(size);
  if (rank == 0 || x.rank() != rank + 2) fail("a window of {} does not fit {}", to_string(size), x.type());
  const Shape pads = to_shape(per_axis(node, "pads", 2 * rank, 0));
  WindowOptions options{per_axis(node, "strides", rank, 1), part(pads, 0, rank), part(pads, rank),
                        per_axis(node, "dilations", rank, 1), node.flag("ceil_mode")};
  const std::string_view mode = padding_mode(node);
  if (mode == "NOTSET" || mode.empty()) return options;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim length = x.size(axis + 2), stride = options.stride[axis];
    const Dim overhang = (size[axis] - 1) * options.dilation[axis];
    const Dim total =
        mode == "VALID" ? 0 : max((ceil_div(length, stride) - 1) * stride + overhang + 1 - length, 0);
    options.padding[axis] = mode == "SAME_LOWER" ? ceil_div(total, 2) : floor_div(total, 2);
    // With the whole overhang as padding, of which no window needs more than `total`, the result's size comes
    // out as plain `ceil(length / stride)`.
    options.padding_after[axis] = (total.is_constant() ? total : overhang) - options.padding[axis];
  }
  options.ceil_mode = false;  // each of these modes fixes the result's size by itself
  return options;
}

Shape filter_size(Call& node, const Tensor& weight) {
  const Shape size = part(weight.shape(), 2);
  if (const Ints* stated = node.find<Ints>("kernel_shape"); stated && to_shape(*stated) != size)
    fail("kernel_shape {} does not match the weight {}", to_string(*stated), weight.type());
  return size;
}

Tensor convolve(Call& node, const Tensor& x, const Tensor& weight, const OptionalTensor& bias) {
  return conv(x, weight, bias, window_options(node, x, filter_size(node, weight)), node.integer("group", 1));
}

Operators window_operators() {
  return {
      {"AveragePool", average_pool},
      {"CausalConvWithState", causal_convolution},
      {"Conv", [](Call& node) -> Results { return convolve(node, node[0], node[1], node.optional(2)); }},
      {"ConvTranspose",
       [](Call& node) -> Results { return convolve_transposed(node, node.optional(2), {}); }},
      {"LpPool", power_pool},
      {"MaxPool", maximum_pool},
      {"com.microsoft.ConvTransposeWithDynamicPads",
       [](Call& node) -> Results { return convolve_transposed(node, node.optional(3), node.dims(2)); }},
  };
}

}  // namespace kiln::onnx
