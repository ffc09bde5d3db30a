#include "kiln/capture/torch/layouts.h"

#include <algorithm>

#include "kiln/ir/primitives/rows.h"

namespace kiln::torch {

Kinship Kinship::branch(const InputNames& inputs, const Shape& copied_sizes) const {
  family_->inputs.insert(inputs.begin(), inputs.end());
  family_->copied_sizes = joined(family_->copied_sizes, copied_sizes);
  Kinship result = *this;
  result.writes_seen_ = std::make_shared<int>(family_->writes);
  return result;
}

void Kinship::note_write() {
  ++family_->writes;
  ++*writes_seen_;
}

const Kinship::Family* Kinship::changed_elsewhere() const {
  return *writes_seen_ == family_->writes ? nullptr : family_.get();
}

std::optional<Ints> memory_order(const IndexMap& layout) {
  Ints left = first_axes(std::ssize(layout.shape)), order;
  std::erase_if(left, [&](int64_t axis) { return layout.shape[axis] == 1 || product(layout.shape) == 0; });
  // PyTorch's strides count an empty axis as 1.
  for (Dim span = 1, padded_span = 1; !left.empty();) {
    const auto next = std::ranges::find_if(left, [&](int64_t axis) {
      return layout.strides[axis] == span || layout.strides[axis] == padded_span;
    });
    if (next == left.end()) return std::nullopt;
    span *= layout.shape[*next];
    padded_span *= max(layout.shape[*next], 1);
    order.insert(order.begin(), *next);
    left.erase(next);
  }
  return order;
}

bool reshaping_joins_axes(const Shape& from, const Shape& to) {
  Shape padded = from;
  for (Dim& size : padded) size += 1;
  return !IndexMap{from, IndexMap::dense(padded).strides, 0}.reshaped(to);
}

}  // namespace kiln::torch
