#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

/// Applies `body` to an input with `spatial_rank` spatial axes, which may lack its batch axis.
template <class Body>
Tensor batched(const Tensor& x, int64_t spatial_rank, const Body& body) {
  return x.rank() == spatial_rank + 1 ? ops::squeeze(body(ops::unsqueeze(x, {0})), {0}) : body(x);
}

/// A list has an entry for each axis, or one for all, or none.
template <class T>
T on_axis(const std::vector<T>& list, size_t axis, T otherwise) {
  return list.empty() ? otherwise : list[std::min(axis, list.size() - 1)];
}

Tensor convolved(Call& call, const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                 bool is_transposed) {
  const int64_t spatial_rank = weight.rank() - 2;
  ops::WindowOptions options{.stride = call.integers("stride"), .dilation = call.integers("dilation")};
  if (!call.is_text("padding")) {
    options.padding = call.dims("padding");
  } else if (call.text("padding") == "same") {
    for (int64_t axis = 0; axis < spatial_rank; ++axis) {
      const Dim total = (weight.size(axis + 2) - 1) * on_axis<int64_t>(options.dilation, axis, 1);
      options.padding.push_back(floor_div(total, 2));
      options.padding_after.push_back(ceil_div(total, 2));
    }
  }
  const Shape extra = call.dims("output_padding");
  for (int64_t axis = 0; is_transposed && axis < spatial_rank; ++axis)
    options.padding_after.push_back(on_axis<Dim>(options.padding, axis, 0) - on_axis<Dim>(extra, axis, 0));
  return batched(input, spatial_rank, [&](const Tensor& x) {
    return (is_transposed ? ops::conv_transpose : ops::conv)(x, weight, bias, options,
                                                             call.integer("groups", 1));
  });
}

template <bool IsTransposed>
Results convolution(Call& call) {
  const Tensor weight = call.tensor("weight"), input = call.self();
  return convolved(call, input, weight, call.optional_tensor("bias"), call.flag("transposed", IsTransposed));
}

Results convolution_backward(Call& call) {
  call.skip({"bias_sizes", "output_mask"});  // the results show them
  const Tensor gradient = call.tensor("grad_output"), bias = ops::zeros({gradient.size(1)}, gradient.dtype());
  const auto forward = [&](const Tensors& given) -> Tensors {
    return {convolved(call, given[0], given[1], given[2], call.flag("transposed"))};
  };
  return ops::vjp(forward, {call.tensor("input"), call.tensor("weight"), bias}, {gradient}).gradients;
}

ops::WindowOptions patch_options(Call& call) {
  return {.stride = call.integers("stride"),
          .padding = call.dims("padding"),
          .dilation = call.integers("dilation")};
}

Results im2col(Call& call) {
  return batched(call.self(), 2, [&](const Tensor& x) {
    return ops::im2col(x, call.integers("kernel_size"), patch_options(call));
  });
}

Results col2im(Call& call) {
  return batched(call.self(), 1, [&](const Tensor& columns) {
    return ops::col2im(columns, call.dims("output_size"), call.integers("kernel_size"), patch_options(call));
  });
}

ops::WindowOptions pool_options(Call& call) {
  return {.stride = call.integers("stride"),
          .padding = call.dims("padding"),
          .dilation = call.integers("dilation"),
          .ceil_mode = call.flag("ceil_mode")};
}

template <int SpatialRank>
Results max_pool(Call& call) {
  const auto pooled = [&](auto pool) {
    return batched(call.self(), SpatialRank, [&](const Tensor& x) {
      return pool(x, call.integers("kernel_size"), pool_options(call));
    });
  };
  return call.result_count() == 1 ? pooled(ops::max_pool)
                                  : Results{pooled(ops::max_pool), pooled(ops::max_pool_indices)};
}

template <int SpatialRank>
Tensor averaged(Call& call, const Tensor& input) {
  const Ints size = call.integers("kernel_size");
  const ops::WindowOptions options = pool_options(call);
  const bool counts_padding = call.flag("count_include_pad", true);
  return batched(input, SpatialRank, [&](const Tensor& x) {
    const auto pooled = [&](const Tensor& planes) {
      return ops::avg_pool(planes, size, options, counts_padding);
    };
    if (!call.has("divisor_override")) return pooled(x);
    // Once the zeros are written out, every window is whole, and its mean gives its sum.
    const Shape windows = pooled(x).shape();
    Shape before(x.rank()), after(x.rank());
    double elements = 1;
    for (int axis = 0; axis < SpatialRank; ++axis) {
      const auto width = on_axis<int64_t>(size, axis, 1);
      before[2 + axis] = on_axis<Dim>(options.padding, axis, 0);
      after[2 + axis] = (windows[2 + axis] - 1) * on_axis(options.stride, axis, width) + width -
                        x.size(2 + axis) - before[2 + axis];
      elements *= width;
    }
    const Tensor means =
        ops::avg_pool(ops::pad(ops::widened(x), before, after, 0), size, {.stride = options.stride});
    return ops::narrowed(means * (elements / call.integer("divisor_override")), x);
  });
}

template <int SpatialRank>
Results avg_pool(Call& call) {
  return averaged<SpatialRank>(call, call.self());
}

template <class Pool>
Results pool_backward(Call& call, const Pool& pool) {
  const auto forward = [&](const Tensors& given) { return Tensors{pool(given[0])}; };
  return ops::vjp(forward, {call.tensor("self")}, {call.tensor("grad_output")}).gradients;
}

template <int SpatialRank>
Results avg_pool_backward(Call& call) {
  return pool_backward(call, [&](const Tensor& x) { return averaged<SpatialRank>(call, x); });
}

template <int SpatialRank>
Results adaptive_avg_pool_backward(Call& call) {
  const Shape sizes = part(call.tensor("grad_output").shape(), -SpatialRank);
  return pool_backward(call, [&](const Tensor& x) { return ops::adaptive_avg_pool(x, sizes); });
}

template <int SpatialRank>
Results max_pool_backward(Call& call) {
  call.skip({"kernel_size", "stride", "padding", "dilation", "ceil_mode"});  // the indices say it all
  const auto planes = [&](std::string_view name) { return ops::flatten(call.tensor(name), -SpatialRank); };
  const Tensor zeros = ops::zeros_like(planes("self"));
  return ops::reshape(ops::scatter(zeros, planes("indices"), planes("grad_output"), -1, {ops::Combine::sum}),
                      call.shape());
}

template <Tensor (*pool)(const Operand&, const Shape&)>
Results adaptive_pool(Call& call) {
  return pool(call.self(), part(call.shape(), -std::ssize(call.dims("output_size"))));
}

Results max_unpool(Call& call) {
  call.skip({"stride", "padding"});  // they only suggest the size
  const Shape sizes = call.dims("output_size");
  const Tensor x = call.self(), indices = call.tensor("indices");
  return batched(x, std::ssize(sizes), [&](const Tensor& planes) {
    const Tensor places = ops::reshape(indices, planes.shape());
    // Overlapping windows can repeat an index. PyTorch gives each of those values the gradient.
    const auto rule = [&](const Tensors& gradients) {
      const Tensor gathered = ops::gather(ops::flatten(gradients[0], 2), ops::flatten(places, 2), 2);
      return Tensors{ops::reshape(gathered, planes.shape())};
    };
    return ops::with_gradient({ops::max_unpool(planes, places, sizes)}, {planes}, rule)[0];
  });
}

}  // namespace

Operators window_operators() {
  return {
      {"conv1d conv2d conv3d convolution", convolution<false>},
      {"conv_transpose1d conv_transpose2d conv_transpose3d", convolution<true>},
      {"im2col", im2col},
      {"col2im", col2im},
      {"max_pool1d max_pool1d_with_indices", max_pool<1>},
      {"max_pool2d max_pool2d_with_indices", max_pool<2>},
      {"max_pool3d max_pool3d_with_indices", max_pool<3>},
      {"avg_pool1d", avg_pool<1>},
      {"avg_pool2d", avg_pool<2>},
      {"avg_pool3d", avg_pool<3>},
      {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d "
       "_adaptive_avg_pool3d",
       adaptive_pool<ops::adaptive_avg_pool>},
      {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", adaptive_pool<ops::adaptive_max_pool>},
      {"max_unpool2d max_unpool3d", max_unpool},
      {"convolution_backward", convolution_backward},
      {"max_pool2d_with_indices_backward", max_pool_backward<2>},
      {"max_pool3d_with_indices_backward", max_pool_backward<3>},
      {"avg_pool2d_backward", avg_pool_backward<2>},
      {"avg_pool3d_backward", avg_pool_backward<3>},
      {"_adaptive_avg_pool2d_backward", adaptive_avg_pool_backward<2>},
      {"_adaptive_avg_pool3d_backward", adaptive_avg_pool_backward<3>},
  };
}

}  // namespace kiln::torch
