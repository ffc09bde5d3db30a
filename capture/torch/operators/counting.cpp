// Operators that find equal or similar elements, and count them.

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::torch {
namespace {

/// One slice of each run of equal ones along an axis. A NaN equals nothing.
struct Runs {
  Tensor values;
  Tensor inverse;  // the run of each slice
  Tensor counts;
};

Runs runs_of(const Tensor& x, int64_t axis) {
  const Dim length = x.size(axis);
  const Tensor places = ops::arange(length), before = ops::take(x, ops::maximum(places - 1, 0), axis);
  const Tensor differs = x.rank() == 1 ? x != before : ops::any(x != before, other_axes({axis}, x.rank()));
  const Tensor is_start = differs | (places == 0), starts = ops::flatten(ops::nonzero(is_start));
  return {ops::take(x, starts, axis), ops::cumsum(is_start, 0) - 1,
          ops::diff(ops::pad(starts, {0}, {1}, length))};
}

Runs sorted_runs_of(const Tensor& x, int64_t axis) {
  const Tensor order = ops::argsort(x.rank() == 1 ? x : ops::unique(x, axis).inverse);
  Runs runs = runs_of(ops::take(x, order, axis), axis);
  runs.inverse = ops::put(runs.inverse, order, runs.inverse);
  return runs;
}

template <Runs (*find)(const Tensor&, int64_t)>
Results unique(Call& call) {
  call.skip({"sorted"});                           // on the CPU it always is
  call.skip({"return_inverse", "return_counts"});  // what is not asked for is stated to be empty
  const Tensor x = call.self();
  auto [values, inverse, counts] =
      call.has("dim") ? find(x, ops::axis_index(call.integer("dim"), x.rank())) : find(ops::flatten(x), 0);
  if (!call.has("dim")) inverse = ops::reshape(inverse, x.shape());
  const auto if_stated = [&](size_t result, const Tensor& found) {
    return call.gives_empty_vector(result) ? ops::zeros({0}, DType::i64) : found;
  };
  return {values, if_stated(1, inverse), if_stated(2, counts)};
}

Results bincount(Call& call) {
  const Tensor x = ops::cast(call.self(), DType::i64);
  const Tensor largest = ops::amax(ops::pad(x, {0}, {1}, call.dim("minlength", 0) - 1));
  OptionalTensor weights = call.optional_tensor("weights");
  if (weights) weights = ops::cast(*weights, call.dtype());
  return ops::bincount(x, ops::to_size(largest + 1), weights);
}

Results histc(Call& call) {
  const Tensor x = ops::detach(ops::flatten(call.promoted("self")));
  const Dim bins = call.dim("bins", 100);
  const double least = call.real("min", 0), most = call.real("max", 0);
  const bool takes_range_of_data = least == most && x.size(0) != 0;
  const Tensor first = takes_range_of_data ? ops::amin(x) : Operand(least).as(x.dtype()),
               last = takes_range_of_data ? ops::amax(x) : Operand(most).as(x.dtype());
  const Tensor margin = ops::cast(first == last, x.dtype()), low = first - margin, high = last + margin;
  const Tensor bin = ops::minimum(ops::cast((x - low) * bins / (high - low), DType::i64), bins - 1);
  // What lies outside lands in a spare bin.
  const Tensor counts = ops::bincount(ops::where((x >= low) & (x <= high), bin, bins), bins + 1);
  return ops::cast(ops::narrow(counts, 0, 0, bins), call.dtype());
}

}  // namespace

Operators counting_operators() {
  return {
      {"_unique _unique2 unique_dim", unique<sorted_runs_of>},
      {"unique_consecutive unique_dim_consecutive", unique<runs_of>},
      {"bincount", bincount},
      {"histc", histc},
  };
}

}  // namespace kiln::torch
