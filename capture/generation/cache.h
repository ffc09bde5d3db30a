#pragma once

#include "kiln/capture/capture.h"

namespace kiln::generation {

/// One of a decoder's caches, as a variable in which each slot has `rows` rows.
class Cache {
 public:
  enum class Kind : uint8_t { of_tokens, of_source, recurrent };

  /// `seen` is its type as the decoder's input, and `stored` that of the variable's elements.
  Cache(Capture& capture, const std::string& name, Kind kind, const TensorType& seen, DType stored,
        int64_t slots, int64_t rows);

  Kind kind() const { return kind_; }
  /// The first `count` rows of a slot.
  Tensor read(Dim slot, Dim count) const;
  void write(Dim slot, Dim start, const Tensor& rows) const;
  void copy(Dim from, Dim to, Dim start, Dim count) const;

 private:
  void put(Dim slot, Dim start, const Tensor& stored) const;

  Kind kind_;
  TensorType seen_;
  DType stored_;
  int64_t rows_;
  Dim heads_, width_;
  State variable_;
};

}  // namespace kiln::generation
