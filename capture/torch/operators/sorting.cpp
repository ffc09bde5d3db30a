#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

Tensor order(Call& call) {
  call.skip({"stable"});  // it always is
  return ops::argsort(call.self(), call.integer("dim", -1), call.flag("descending"));
}

Results argsort(Call& call) { return order(call); }

Results sort(Call& call) {
  const Tensor indices = order(call);
  return {ops::gather(call.self(), indices, call.integer("dim", -1)), indices};
}

Results topk(Call& call) {
  call.skip({"sorted"});  // without it, any order will do
  const auto [values, indices] =
      ops::topk(call.self(), call.dim("k"), call.integer("dim", -1), call.flag("largest", true));
  return {values, indices};
}

Results kthvalue(Call& call) {
  call.skip({"keepdim"});
  const int64_t axis = call.integer("dim", -1);
  const Dim k = call.dim("k");
  const auto [values, indices] = ops::topk(call.self(), k, axis, false);
  const auto last = [&](const Tensor& x) {
    return ops::reshape(ops::narrow(x, axis, k - 1, 1), call.shape());
  };
  return {last(values), last(indices)};
}

Results median(Call& call) {
  const Tensor x = call.self();
  if (!call.has("dim")) return ops::median(ops::flatten(x));
  const int64_t axis = call.integer("dim");
  const bool keepdims = call.flag("keepdim");
  const Tensor middle = ops::median(x, axis, true);
  return {ops::reshape(middle, call.shape()),
          ops::argmax(ops::logical_or(x == middle, ops::isnan(x)), axis, keepdims)};
}

/// The elements that stand at `places` once an axis is sorted, and where they stand now.
Results at_sorted_places(Call& call, const Tensor& x, const Tensor& places, int64_t axis) {
  call.skip({"keepdim"});
  const Tensor indices = ops::gather(ops::argsort(x, axis), places, axis);
  return {ops::reshape(ops::gather(x, indices, axis), call.shape()), ops::reshape(indices, call.shape())};
}

Results nanmedian(Call& call) {
  const Tensor x = call.has("dim") ? call.self() : ops::flatten(call.self());
  const int64_t axis = call.integer("dim", 0);
  const Tensor numbers = ops::sum(ops::logical_not(ops::isnan(x)), axis, true);
  return at_sorted_places(call, x, ops::maximum(numbers - 1, 0) >> 1, axis);
}

/// The last element of the first of the longest runs of equal ones.
Results mode(Call& call) {
  const Tensor x = call.self();
  const int64_t axis = ops::axis_index(call.integer("dim", -1), x.rank());
  const Tensor sorted = ops::sort(x, axis),
               places = ops::along_axis(ops::arange(x.size(axis)), axis, x.rank());
  const Tensor run_starts = ops::cummax(ops::where(sorted != ops::roll(sorted, 1, axis), places, 0), axis);
  return at_sorted_places(call, x, ops::argmax(places - run_starts, axis, true), axis);
}

Tensor ranks(Call& call, std::string_view name) {
  call.skip({"out_int32"});
  const bool names_right = call.text("side") == "right", right = call.flag("right") || names_right;
  Tensor sorted = call.tensor(name);
  if (call.has("sorter")) sorted = ops::gather(sorted, call.tensor("sorter"), -1);
  if (sorted.rank() == 1) return ops::searchsorted(sorted, call.operand("self"), right);
  // Each row of values has its own row to search. NaN is the greatest.
  const Tensor row = ops::unsqueeze(sorted, {-2}), values = ops::unsqueeze(call.tensor("self"), {-1});
  return ops::sum(
      ops::logical_not(right ? row > values : row >= values) & (ops::isnan(values) | (row == row)), -1);
}

}  // namespace

Operators sorting_operators() {
  return {
      {"sort", along_an_axis<sort>},
      {"argsort", along_an_axis<argsort>},
      {"topk", along_an_axis<topk>},
      {"kthvalue", along_an_axis<kthvalue>},
      {"median", along_an_axis<median>},
      {"nanmedian", along_an_axis<nanmedian>},
      {"mode", along_an_axis<mode>},
      {"searchsorted", [](Call& call) -> Results { return ranks(call, "sorted_sequence"); }},
      {"bucketize", [](Call& call) -> Results { return ranks(call, "boundaries"); }},
  };
}

}  // namespace kiln::torch
