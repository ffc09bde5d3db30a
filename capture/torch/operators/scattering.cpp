#include <array>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"
#include "kiln/capture/torch/operators/writes.h"

namespace kiln::torch {
namespace {

using ops::Combine;

constexpr auto no_negatives = ops::NegativeIndex::out_of_range;

ops::ScatterOptions options_of(Call& call, Combine otherwise) {
  using enum Combine;
  static const std::map<std::string, Combine> reductions{{"add", sum},   {"sum", sum},   {"multiply", prod},
                                                         {"prod", prod}, {"mean", mean}, {"amin", amin},
                                                         {"amax", amax}};
  const std::string name = call.text("reduce");
  if (!name.empty() && !reductions.contains(name)) call.refuse("with the reduction " + name);
  return {name.empty() ? otherwise : reductions.at(name), call.flag("include_self", true), no_negatives};
}

template <Combine combine>
Results scatter(Call& call) {
  const Tensor indices = call.tensor("index");
  Tensor values = call.converted(call.has("src") ? "src" : "value", call.dtype());
  // The source may be larger than the indices.
  for (int64_t axis = 0; axis < values.rank(); ++axis)
    values = ops::narrow(values, axis, 0, indices.size(axis));
  const ops::ScatterOptions options = options_of(call, combine);
  return written(call.self(), values, options.combine, [&](const Tensor& x, const Tensor& what, Combine how) {
    return ops::scatter(x, indices, what, call.integer("dim"), {how, options.include_self, options.negative});
  });
}

template <Combine combine>
Results put_slices(Call& call) {
  Tensor source = call.tensor("source");
  if (call.has("alpha")) source = source * call.converted("alpha", source.dtype());
  const Tensor indices = ops::flatten(call.tensor("index"));
  const ops::ScatterOptions options = options_of(call, combine);
  return written(call.self(), source, options.combine, [&](const Tensor& x, const Tensor& what, Combine how) {
    return ops::put(x, indices, what, call.integer("dim"), {how, options.include_self, options.negative});
  });
}

/// Unlike other writes, it gives the value no further gradient for an index that is repeated.
Results index_fill(Call& call) {
  const Tensor x = call.self(), indices = ops::flatten(call.tensor("index"));
  const Tensor value = call.converted("value", call.dtype());
  const int64_t axis = ops::axis_index(call.integer("dim"), x.rank());
  if (!call.is_tensor("value")) return ops::put(x, indices, value, axis);
  const Tensor is_filled = ops::put(ops::zeros({x.size(axis)}, DType::boolean), indices, true, 0);
  return ops::where(ops::along_axis(is_filled, axis, x.rank()), value, x);
}

Results put(Call& call) {
  const Tensor indices = ops::flatten(call.tensor("index"));
  const auto write = [&](const Tensor& x, const Tensor& what, Combine how) {
    return ops::put(x, indices, what, 0, {how});
  };
  const Combine combine = call.flag("accumulate") ? Combine::sum : Combine::replace;
  return ops::reshape(written(ops::flatten(call.self()), ops::flatten(call.tensor("source")), combine, write),
                      call.shape());
}

Results masked_scatter(Call& call) {
  const Tensor mask = ops::broadcast_to(call.tensor("mask"), call.shape());
  // Counting from 1 leaves a spare element for the positions before the first true one.
  const Tensor source = ops::pad(ops::flatten(call.tensor("source")), {1}, {0}, 0);
  const Tensor taken = ops::take(source, ops::cumsum(ops::flatten(mask), 0));
  return ops::where(mask, ops::reshape(taken, call.shape()), call.self());
}

Results embedding_bag(Call& call) {
  if (call.flag("scale_grad_by_freq") && call.is_for_training()) call.refuse("with scale_grad_by_freq");
  call.skip({"sparse"});               // it shapes only the gradient
  call.skip({"include_last_offset"});  // the number of bags shows it
  const std::array modes{Combine::sum, Combine::mean, Combine::amax};
  const uint64_t mode = call.integer("mode", 0);
  if (mode >= modes.size()) call.refuse(fmt::format("with the mode {}", mode));
  const Tensor indices = call.tensor("indices");
  Tensor rows = ops::take(call.tensor("weight"), indices, 0, no_negatives);
  if (const OptionalTensor scales = call.optional_tensor("per_sample_weights"))
    rows = rows * ops::unsqueeze(*scales, {1});
  // Padding lands in a spare bag.
  const Dim count = call.shape().at(0);
  const Tensor starts = ops::cast(call.tensor("offsets"), DType::i64);
  const Tensor bags = ops::where(indices == call.integer("padding_idx", -1), count,
                                 ops::searchsorted(starts, ops::arange(indices.size(0)), true) - 1);
  const Tensor empty = ops::zeros({count + 1, rows.size(1)}, rows.dtype());
  return ops::narrow(ops::put(empty, bags, rows, 0, {modes.at(mode), false, no_negatives}), 0, 0, count);
}

}  // namespace

Operators scattering_operators() {
  return {
      {"scatter scatter_reduce", along_an_axis<scatter<Combine::replace>>},
      {"scatter_add", along_an_axis<scatter<Combine::sum>>},
      {"index_copy index_reduce", along_an_axis<put_slices<Combine::replace>>},
      {"index_add", along_an_axis<put_slices<Combine::sum>>},
      {"index_fill", along_an_axis<index_fill>},
      {"put", put},
      {"masked_scatter", masked_scatter},
      {"embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag},
  };
}

}  // namespace kiln::torch
