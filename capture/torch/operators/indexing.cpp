#include <algorithm>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"
#include "kiln/capture/torch/operators/writes.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::torch {
namespace {

constexpr auto no_negatives = ops::NegativeIndex::out_of_range;

Results embedding(Call& call) {
  call.skip({"sparse"});
  if (call.flag("scale_grad_by_freq") && call.is_for_training()) call.refuse("with scale_grad_by_freq");
  const Tensor indices = call.tensor("indices"), rows = ops::embedding(indices, call.tensor("weight"));
  const int64_t padding = call.integer("padding_idx", -1);
  if (padding < 0) return rows;
  const auto without_padding = [&](const Tensors& gradients) -> Tensors {
    return {ops::where(ops::unsqueeze(indices == padding, {-1}), 0, gradients[0])};
  };
  return ops::with_gradient({rows}, {rows}, without_padding);
}

/// Shortens the rows that are looked up, for an embedding with `max_norm`.
Results embedding_renorm(Call& call) {
  const Tensor table = call.self(), indices = ops::flatten(call.tensor("indices")),
               rows = ops::take(table, indices);
  const double limit = call.real("max_norm");
  const Tensor norms = ops::vector_norm(rows, call.real("norm_type"), -1, true);
  return ops::put(table, indices, ops::where(norms > limit, rows * (limit / (norms + 1e-7)), rows));
}

Results index_select(Call& call) {
  return ops::take(call.self(), ops::flatten(call.tensor("index")), call.integer("dim"), no_negatives);
}

Results gather(Call& call) {
  call.skip({"sparse_grad"});
  return ops::gather(call.self(), call.tensor("index"), call.integer("dim"), no_negatives);
}

Results take_along_dim(Call& call) {
  const Tensor x = call.self(), indices = call.tensor("indices");
  if (!call.has("dim")) return ops::take(ops::flatten(x), ops::flatten(indices));
  const int64_t axis = call.integer("dim");
  const Tensor spread = ops::broadcast_to(x, ops::with_size(call.shape(), axis, x.size(axis)));
  return ops::gather(spread, ops::broadcast_to(indices, call.shape()), axis);
}

bool is_mask(const OptionalTensor& index) {
  return index && (index->dtype() == DType::boolean || index->dtype() == DType::u8);
}

using Indices = std::vector<OptionalTensor>;

/// A mask stands for the positions of its true elements, in as many axes as it has.
Indices without_masks(const Tensor& x, const Indices& indices) {
  Indices positions;
  for (const OptionalTensor& index : indices) {
    if (!is_mask(index)) {
      positions.push_back(index);
      continue;
    }
    const Tensor found = ops::nonzero(*index);
    for (int64_t axis = 0; axis < index->rank(); ++axis) {
      ops::require_equal(index->size(axis), x.size(std::ssize(positions)), "the mask must match the tensor");
      positions.emplace_back(ops::select(found, 1, axis));
    }
  }
  return positions;
}

Results index(Call& call) {
  const Tensor x = call.self();
  return ops::index(x, without_masks(x, call.optional_tensors("indices")));
}

/// `x[:, mask] = value`, which needs no size that depends on the data.
Tensor fill_where(const Tensor& x, const Indices& indices, const Tensor& value, bool accumulates) {
  const Tensor& mask = *indices.back();
  const int64_t later_axes = x.rank() - mask.rank() - (std::ssize(indices) - 1);
  const Tensor scalar = ops::reshape(value, {});
  return ops::where(ops::reshape(mask, joined(mask.shape(), Shape(std::max<int64_t>(later_axes, 0), 1))),
                    accumulates ? x + scalar : scalar, x);
}

Results index_put(Call& call) {
  const Tensor x = call.self();
  Tensor values = ops::cast(call.tensor("values"), x.dtype());
  const bool accumulates = call.flag("accumulate");
  const Indices indices = call.optional_tensors("indices");
  const auto is_given = [](const OptionalTensor& index) { return index.has_value(); };
  if (std::ranges::count_if(indices, is_given) == 1 && is_mask(indices.back()) &&
      values.type().elements() == 1)
    return fill_where(x, indices, values, accumulates);

  Ints axes;
  Tensors positions;
  for (int64_t axis = 0; const OptionalTensor& index : without_masks(x, indices)) {
    if (index) {
      axes.push_back(axis);
      positions.push_back(ops::cast(*index, DType::i64));
    }
    ++axis;
  }
  if (axes.empty() || axes.back() >= x.rank()) call.refuse("unless its indices fit the tensor");
  const Tensor points = ops::stack(ops::broadcast_tensors(positions), -1);
  const int64_t point_axes = points.rank() - 1, rank = point_axes + x.rank() - std::ssize(axes);
  while (values.rank() > rank) values = ops::squeeze(values, {0});
  values = ops::reshape(values, joined(Shape(rank - values.rank(), 1), values.shape()));
  // By NumPy's rule, the axes of adjacent indices stay in their place. Here they must come first.
  if (axes.back() - axes.front() + 1 == std::ssize(axes))
    for (int64_t axis = 0; axis < point_axes; ++axis)
      values = ops::moveaxis(values, axes.front() + axis, axis);
  const Ints order = joined(axes, other_axes(axes, x.rank()));
  const ops::Combine combine = accumulates ? ops::Combine::sum : ops::Combine::replace;
  const auto write = [&](const Tensor& into, const Tensor& what, ops::Combine how) {
    return ops::scatter_nd(into, points, what, {how});
  };
  return ops::permute(written(ops::permute(x, order), values, combine, write), inverse_permutation(order));
}

Results nonzero_static(Call& call) {
  const Tensor found = ops::nonzero(call.self());
  return ops::pad(found, {0, 0}, {call.dim("size") - found.size(0), 0}, call.integer("fill_value", -1));
}

Results item(Call& call) {
  call.give_number(call.self());
  return {};
}

Results one_hot(Call& call) {
  const Dim classes = call.dim("num_classes", -1);
  if (classes == -1) call.refuse("without num_classes");
  // Looking each class up among all of them checks its range.
  const Tensor checked = ops::take(ops::arange(classes), call.self(), 0, no_negatives);
  return ops::cast(ops::one_hot(checked, classes), DType::i64);
}

}  // namespace

Results nonzero_by_axis(Call& call) {
  const Tensor x = call.self();
  const Tensor found = ops::nonzero(x.rank() == 0 ? ops::flatten(x) : x);
  Tensors columns;
  for (int64_t axis = 0; axis < found.size(1).constant(); ++axis)
    columns.push_back(ops::select(found, 1, axis));
  return columns;
}

Operators indexing_operators() {
  return {
      {"embedding", embedding},
      {"embedding_renorm", embedding_renorm},
      {"index_select", along_an_axis<index_select>},
      {"gather", along_an_axis<gather>},
      {"take_along_dim", take_along_dim},
      {"take",
       [](Call& call) -> Results { return ops::take(ops::flatten(call.self()), call.tensor("index")); }},
      {"index _unsafe_index", index},
      {"index_put _unsafe_index_put", index_put},
      {"nonzero", [](Call& call) -> Results { return ops::nonzero(call.self()); }},
      {"nonzero_static", nonzero_static},
      {"nonzero_numpy", nonzero_by_axis},
      {"masked_select",
       [](Call& call) -> Results { return ops::masked_select(call.self(), call.tensor("mask")); }},
      {"item _local_scalar_dense", item},
      {"one_hot", one_hot},
  };
}

}  // namespace kiln::torch
