#include <algorithm>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/aliases.h"
#include "kiln/capture/torch/bits.h"
#include "kiln/capture/torch/operators.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::torch {
namespace {

/// The export states the result's shape, which is all that the other arguments decide.
Results reshape(Call& call) {
  call.skip({"size", "sizes", "shape", "other", "dim", "start_dim", "end_dim"});
  return ops::reshape(call.self(), call.shape());
}

Results view(Call& call) {
  if (!call.has("dtype")) return reshape(call);
  if (call.is_complex("self") || call.gives_complex()) call.refuse("to or from complex numbers");
  const Tensor x = ops::detach(call.self());
  Results result = reinterpreted(x, call.dtype());
  result.storage = size_of(x.dtype()) == size_of(call.dtype()) ? Storage::detached : Storage::shared_lazily;
  return result;
}

/// Export keeps every axis whose size is free, and no guard says so.
Results squeeze(Call& call) {
  const Tensor x = call.self();
  if (x.rank() == 0) return reshape(call);
  const Ints axes =
      call.has("dim") ? ops::axis_indices(call.integers("dim"), x.rank()) : first_axes(x.rank());
  Dim ones = 0;
  for (const Dim size : pick(x.shape(), axes)) ones += max(min(size, 2 - size), 0);
  ops::require_at_most(ones, x.rank() - std::ssize(call.shape()),
                       "squeeze would drop an axis of size 1 that it kept when the model was traced");
  return reshape(call);
}

Results expand(Call& call) {
  call.skip({"size", "other", "implicit"});
  return ops::broadcast_to(call.self(), call.shape());
}

Tensor transposed(const Tensor& x, int64_t first, int64_t second) {
  return x.rank() == 0 ? x : ops::transpose(x, first, second);
}

Results reverse_axes(Call& call) {
  Ints axes = first_axes(call.self().rank());
  std::ranges::reverse(axes);
  return ops::permute(call.self(), axes);
}

Results move_axes(Call& call) {
  const Tensor x = call.self();
  const Ints from = ops::axis_indices(call.integers("source"), x.rank());
  const Ints to = ops::axis_indices(call.integers("destination"), x.rank());
  ops::require_equal(from.size(), to.size(), "each source needs a destination");
  const Ints sources = joined(from, other_axes(from, x.rank())),
             places = joined(to, other_axes(to, x.rank()));
  return ops::permute(x, pick(sources, inverse_permutation(places)));
}

Results slice(Call& call) {
  return ops::slice(call.self(), call.integer("dim", 0), call.dim("start", 0), call.dim("end", unbounded),
                    call.integer("step", 1));
}

Results split(Call& call) {
  call.skip({"split_size", "split_sizes", "chunks", "sections", "indices"});
  const int64_t axis = ops::axis_index(call.integer("dim", 0), call.self().rank());
  Shape sizes;
  for (size_t piece = 0; piece < call.result_count(); ++piece) sizes.push_back(call.shape(piece).at(axis));
  return ops::split(call.self(), sizes, axis);
}

Results unbind(Call& call) {
  const Tensor x = call.self();
  const int64_t axis = call.integer("dim", 0);
  Tensors pieces;
  for (size_t piece = 0; piece < call.result_count(); ++piece) pieces.push_back(ops::select(x, axis, piece));
  return pieces;
}

Results as_strided(Call& call) {
  call.skip({"size", "stride", "storage_offset"});
  return call.result_from_storage();
}

/// A write through `as_strided` to a copy that lies in its storage as `self` does.
Results as_strided_scatter(Call& call) {
  call.depend_on_layout();
  Recording& recording = Recording::current();
  Alias copy(recording.value_of(call.self()), call.self_layout(), {});
  const IndexMap window{call.dims("size"), call.dims("stride"),
                        call.dim("storage_offset", copy.layout().offset)};
  Value* const values = recording.value_of(ops::cast(call.tensor("src"), call.dtype()));
  copy.view(values, window).write(recording.builder(), values);
  return recording.tensor_of(copy.read(recording.builder()));
}

/// Growing would move the tensor to other storage, with undefined elements.
Results resize(Call& call) {
  call.skip({"the_template"});
  ops::require_at_most(product(call.shape()), call.self().type().elements(),
                       "resize_ may only shrink a tensor");
  return as_strided(call);
}

}  // namespace

Operators view_operators() {
  using enum Storage;
  return {
      {"detach", [](Call& call) -> Results { return ops::detach(call.self()); }, detached},
      {"alias lift_fresh positive real resolve_conj resolve_neg",
       [](Call& call) -> Results { return call.self(); }, shared},
      {"view", view, shared},
      {"view_as unsqueeze unflatten _unsafe_view", reshape, shared},
      {"squeeze", squeeze, shared},
      {"reshape reshape_as flatten", reshape, shared_if_possible},
      {"ravel", reshape, shared_if_dense},
      {"expand expand_as broadcast_to", expand, shared},
      {"permute", [](Call& call) -> Results { return ops::permute(call.self(), call.integers("dims")); },
       shared},
      {"transpose swapdims",
       [](Call& call) -> Results {
         return transposed(call.self(), call.integer("dim0"), call.integer("dim1"));
       },
       shared},
      {"swapaxes",
       [](Call& call) -> Results {
         return transposed(call.self(), call.integer("axis0"), call.integer("axis1"));
       },
       shared},
      {"mT", [](Call& call) -> Results { return transposed(call.self(), -2, -1); }, shared},
      {"t numpy_T", reverse_axes, shared},
      {"movedim moveaxis", move_axes, shared},
      {"slice", slice, shared},
      {"narrow",
       [](Call& call) -> Results {
         return ops::narrow(call.self(), call.integer("dim"), call.dim("start"), call.dim("length"));
       },
       shared},
      {"select",
       [](Call& call) -> Results { return ops::select(call.self(), call.integer("dim"), call.dim("index")); },
       shared},
      {"split split_with_sizes chunk tensor_split unsafe_split unsafe_chunk unsafe_split_with_sizes", split,
       shared},
      {"unbind", unbind, shared},
      {"diagonal",
       [](Call& call) -> Results {
         return ops::diagonal(call.self(), call.integer("offset", 0), call.integer("dim1", 0),
                              call.integer("dim2", 1));
       },
       shared},
      {"unfold",
       [](Call& call) -> Results {
         return ops::unfold(call.self(), call.integer("dimension"), call.dim("size"), call.integer("step"));
       },
       shared},
      {"as_strided", as_strided, shared},
      {"as_strided_scatter", as_strided_scatter},
      {"resize_ resize_as_", resize, shared},
      {"_neg_view", [](Call& call) -> Results { return -call.self(); }, shared_lazily},
  };
}

}  // namespace kiln::torch
