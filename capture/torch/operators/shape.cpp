#include <utility>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

Tensors pieces_of(Call& call) {
  Tensors pieces;
  for (const Tensor& piece : call.tensors("tensors")) pieces.push_back(ops::cast(piece, call.dtype()));
  return pieces;
}

Results concat(Call& call) {
  Tensors pieces = pieces_of(call);
  // A tensor of shape [0] may be joined to one of any shape.
  std::erase_if(pieces,
                [&](const Tensor& piece) { return piece.shape() == Shape{0} && call.shape().size() != 1; });
  return ops::concat(pieces, call.integer("dim", 0));
}

/// Each position of `counts`, as often as it says.
Tensor repeated_positions(Call& call, const Tensor& counts) {
  ops::require_true(ops::all(counts >= 0), "the repeats must not be negative");
  const Dim found = ops::to_size(ops::sum(counts)), total = call.dim("output_size", found);
  ops::require_equal(found, total, "output_size must be the sum of the repeats");
  return ops::searchsorted(ops::cumsum(counts, 0), ops::arange(total), true);
}

Results repeat_interleave(Call& call) {
  if (!call.has("self")) return repeated_positions(call, call.tensor("repeats"));
  const Tensor x = call.has("dim") ? call.self() : ops::flatten(call.self());
  const int64_t axis = call.integer("dim", 0);
  if (call.is_tensor("repeats"))
    return ops::take(x, repeated_positions(call, ops::broadcast_to(call.tensor("repeats"), {x.size(axis)})),
                     axis);
  call.skip({"output_size"});
  return ops::repeat_interleave(x, call.dim("repeats"), axis);
}

Results roll(Call& call) {
  const Shape shifts = call.dims("shifts");
  const Ints axes = call.integers("dims");
  Tensor x = call.self();
  ops::require_equal(shifts.size(), std::max<size_t>(axes.size(), 1), "each axis needs a shift");
  if (axes.empty()) return ops::reshape(ops::roll(ops::flatten(x), shifts[0], 0), x.shape());
  for (size_t i = 0; i < axes.size(); ++i) x = ops::roll(x, shifts[i], axes[i]);
  return x;
}

Results diff(Call& call) {
  const int64_t order = call.integer("n", 1), axis = call.integer("dim", -1);
  const OptionalTensor before = call.optional_tensor("prepend"), after = call.optional_tensor("append");
  Tensor x = call.self();
  if (before && order > 0) x = ops::concat({*before, x}, axis);
  if (after && order > 0) x = ops::concat({x, *after}, axis);
  for (int64_t i = 0; i < order; ++i) x = ops::diff(x, axis);
  return x;
}

Results meshgrid(Call& call) {
  const Tensors vectors = call.tensors("tensors");
  const bool swaps = call.text("indexing", "ij") == "xy" && vectors.size() > 1;
  Tensors grids;
  for (size_t i = 0; i < vectors.size(); ++i)
    grids.push_back(ops::broadcast_to(ops::along_axis(vectors[i], swaps && i < 2 ? 1 - i : i, vectors.size()),
                                      call.shape()));
  return grids;
}

Results channel_shuffle(Call& call) {
  return ops::flatten(ops::transpose(ops::unflatten(call.self(), 1, {call.dim("groups"), -1}), 1, 2), 1, 2);
}

Results slice_scatter(Call& call) {
  call.skip({"end"});  // the length of the values says where the slice ends
  const Tensor x = call.self();
  const int64_t axis = call.integer("dim", 0);
  const Dim start = max(call.dim("start", 0), -x.size(axis));
  return ops::slice_scatter(x, call.tensor("src"), axis, start, call.integer("step", 1));
}

Results select_scatter(Call& call) {
  const int64_t axis = call.integer("dim");
  return ops::slice_scatter(call.self(), ops::unsqueeze(call.tensor("src"), {axis}), axis, call.dim("index"));
}

Results diagonal_scatter(Call& call) {
  return ops::diagonal_scatter(call.self(), call.tensor("src"), call.integer("offset", 0),
                               call.integer("dim1", 0), call.integer("dim2", 1));
}

/// The amounts come in pairs, for the last axis first.
Tensor padded(Call& call, const std::string& mode) {
  const Tensor x = call.self();
  const Shape amounts = call.dims(call.has("pad") ? "pad" : "padding");
  ops::require_at_most(amounts.size(), 2 * x.rank(), "the padding must fit the rank");
  Shape before(x.rank()), after(x.rank());
  for (size_t i = 0; i < amounts.size(); ++i)
    (i % 2 == 0 ? before : after)[x.rank() - 1 - i / 2] = amounts[i];
  const bool has_value = call.has("value");
  if (mode == "constant") return ops::pad(x, before, after, has_value ? call.operand("value") : Operand(0));
  static const std::map<std::string, ops::PadMode> modes{{"reflect", ops::PadMode::reflect},
                                                         {"replicate", ops::PadMode::edge},
                                                         {"circular", ops::PadMode::wrap}};
  if (!modes.contains(mode)) call.refuse("with the mode " + mode);
  if (mode == "circular") return ops::pad(x, before, after, modes.at(mode));
  // In these modes PyTorch takes the new elements from the whole tensor, so it has to be cropped last.
  Shape crop_before = before, crop_after = after;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    crop_before[axis] = min(std::exchange(before[axis], max(before[axis], 0)), 0);
    crop_after[axis] = min(std::exchange(after[axis], max(after[axis], 0)), 0);
  }
  return ops::pad(ops::pad(x, before, after, modes.at(mode)), crop_before, crop_after, 0);
}

/// [..., c * r * r, h, w] to [..., c, h * r, w * r].
Results pixel_shuffle(Call& call) {
  const Dim factor = call.dim("upscale_factor");
  const Tensor blocks = ops::unflatten(call.self(), -3, {-1, factor, factor});
  return ops::reshape(ops::moveaxis(ops::moveaxis(blocks, -3, -1), -4, -3), call.shape());
}

Results pixel_unshuffle(Call& call) {
  const Dim factor = call.dim("downscale_factor");
  const Tensor blocks = ops::unflatten(ops::unflatten(call.self(), -2, {-1, factor}), -1, {-1, factor});
  return ops::reshape(ops::moveaxis(ops::moveaxis(blocks, -3, -4), -1, -3), call.shape());
}

}  // namespace

Operators shape_operators() {
  return {
      {"cat concat concatenate", concat},
      {"stack", [](Call& call) -> Results { return ops::stack(pieces_of(call), call.integer("dim", 0)); }},
      {"repeat", [](Call& call) -> Results { return ops::tile(call.self(), call.dims("repeats")); }},
      {"tile", [](Call& call) -> Results { return ops::tile(call.self(), call.dims("dims")); }},
      {"repeat_interleave", repeat_interleave},
      {"flip", [](Call& call) -> Results { return ops::flip(call.self(), call.integers("dims")); }},
      {"roll", roll},
      {"diff", diff},
      {"meshgrid", meshgrid, Storage::shared},
      {"broadcast_tensors",
       [](Call& call) -> Results { return ops::broadcast_tensors(call.tensors("tensors")); },
       Storage::shared},
      {"channel_shuffle", channel_shuffle},
      {"slice_scatter", slice_scatter},
      {"diagonal_scatter", diagonal_scatter},
      {"select_scatter", select_scatter},
      {"pad constant_pad_nd",
       [](Call& call) -> Results { return padded(call, call.text("mode", "constant")); }},
      {"reflection_pad1d reflection_pad2d reflection_pad3d",
       [](Call& call) -> Results { return padded(call, "reflect"); }},
      {"replication_pad1d replication_pad2d replication_pad3d",
       [](Call& call) -> Results { return padded(call, "replicate"); }},
      {"tril", [](Call& call) -> Results { return ops::tril(call.self(), call.dim("diagonal", 0)); }},
      {"triu", [](Call& call) -> Results { return ops::triu(call.self(), call.dim("diagonal", 0)); }},
      {"pixel_shuffle", pixel_shuffle},
      {"pixel_unshuffle", pixel_unshuffle},
  };
}

}  // namespace kiln::torch
