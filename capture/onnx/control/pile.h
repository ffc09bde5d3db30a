#pragma once

#include <utility>

#include "kiln/capture/tensor.h"

namespace kiln::onnx {

/// Rows whose number only the run knows. Within a loop they have room to spare, so that adding some takes
/// constant time on average.
class Pile {
 public:
  explicit Pile(const Tensor& rows) : room_(rows), used_(rows.size(0)) {}

  Dim count() const { return used_; }
  Tensor rows() const;
  /// Its first size is that of the room.
  const TensorType& type() const { return room_.type(); }
  Pile with(const Tensor& more_rows) const;

  /// The tensors in which it enters or leaves a body.
  Tensors parts() const;
  static Pile take_from(std::span<const Tensor>& parts);

 private:
  Pile(Tensor room, Dim used) : room_(std::move(room)), used_(used) {}

  Tensor room_;
  Dim used_;
};

/// Takes the first off.
inline Tensor take_one(std::span<const Tensor>& parts) {
  return std::exchange(parts, parts.subspan(1)).front();
}

}  // namespace kiln::onnx
