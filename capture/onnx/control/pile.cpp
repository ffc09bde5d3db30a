#include "kiln/capture/onnx/control/pile.h"

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {

using namespace ops;

Tensor Pile::rows() const { return narrow(room_, 0, 0, used_); }

Pile Pile::with(const Tensor& more_rows) const {
  if (used_ == room_.size(0)) return Pile(concat({room_, more_rows}));
  const Dim needed = used_ + more_rows.size(0);
  // A loop of at most one trip, since a branch would copy the room even where it is large enough.
  const auto is_full = [&](const Tensors& room) { return full({}, room[0].size(0)) < needed; };
  const auto enlarge = [&](const Tensors& room) {
    return Tensors{concat({room[0], empty(with_size(room_.shape(), 0, needed), room_.dtype())})};
  };
  return {slice_scatter(while_loop(is_full, enlarge, {room_})[0], more_rows, 0, used_), needed};
}

Tensors Pile::parts() const { return {room_, from_dims({used_}, {})}; }

Pile Pile::take_from(std::span<const Tensor>& parts) {
  const Tensor room = take_one(parts);
  return {room, to_size(take_one(parts), room.size(0))};
}

}  // namespace kiln::onnx
