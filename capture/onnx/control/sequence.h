#pragma once

#include <set>

#include "kiln/capture/onnx/control/pile.h"

namespace kiln::onnx {

/// One of ONNX's sequences. While its length and the positions in it are known, it is a list of tensors that
/// only the importer has. Otherwise its items are packed into one tensor, and may differ in size along one
/// axis.
class Sequence {
 public:
  using IsLocal = std::function<bool(Dim)>;

  /// How a sequence is held where it enters or leaves a body.
  struct Layout {
    std::optional<size_t> listed;    // that many tensors
    std::optional<TensorType> item;  // what all items have in common; nothing if there is none
    std::set<int64_t> ragged_axes;   // along which they differ; their sizes in `item` are 0
    bool is_mixed = false;           // they do not even have one rank

    /// One that holds the sequences of both.
    Layout joined_with(const Layout& other) const;
    bool operator==(const Layout&) const = default;
  };

  explicit Sequence(Tensors items) : items_(std::move(items)) {}
  /// The slices along the first axis.
  static Sequence of_rows(const Tensor& stacked);
  /// The pieces between each two of `bounds`, which run from 0 to the axis's size.
  static Sequence of_pieces(const Tensor& whole, int64_t axis, const Tensor& bounds);

  Dim length() const;
  /// Null if it is packed.
  const Tensors* list() const { return packed_ ? nullptr : &items_; }

  /// A negative position counts from the end.
  Tensor at(Dim position) const;
  Sequence with(Dim position, const Tensor& item) const;
  Sequence without(Dim position) const;
  Tensor concatenated(int64_t axis) const;
  Tensor stacked(int64_t axis) const;

  /// A size that `is_local` will mean nothing where the sequence goes.
  Layout layout(const IsLocal& is_local = nullptr) const;
  Tensors parts(const Layout& layout) const;
  static Sequence take_from(std::span<const Tensor>& parts, const Layout& layout);

 private:
  /// Items of one shape are rows. Others are joined along their ragged axis, which is moved to the front.
  struct Packed {
    Pile rows;
    std::optional<Pile> bounds;
    int64_t ragged_axis = 0;
  };

  explicit Sequence(Packed packed) : packed_(std::move(packed)) {}
  Packed packed_as(const Layout& layout) const;
  Dim from_start(Dim position, Dim last) const;
  Sequence spliced(Dim first, Dim end, const Sequence& inserted) const;

  Tensors items_;
  std::optional<Packed> packed_;
};

}  // namespace kiln::onnx
