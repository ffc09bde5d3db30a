#include "kiln/capture/onnx/control/sequence.h"

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;
using Layout = Sequence::Layout;

Layout layout_of(TensorType item, std::set<int64_t> ragged_axes, const Sequence::IsLocal& is_local) {
  for (int64_t axis = 0; axis < item.rank(); ++axis)
    if (is_local && is_local(item.shape[axis])) ragged_axes.insert(axis);
  for (const int64_t axis : ragged_axes) item.shape[axis] = 0;
  return {.item = item, .ragged_axes = ragged_axes};
}

Dim bound_at(const Pile& bounds, Dim position, Dim limit) {
  return to_size(select(bounds.rows(), 0, position), limit);
}

}  // namespace

Layout Layout::joined_with(const Layout& other) const {
  Layout both = item ? *this : other;
  if (item && other.item) {
    const bool are_alike = item->dtype == other.item->dtype && item->rank() == other.item->rank();
    std::set<int64_t> axes = ragged_axes;
    for (int64_t axis = 0; are_alike && axis < item->rank(); ++axis)
      if (item->shape[axis] != other.item->shape[axis] || other.ragged_axes.contains(axis)) axes.insert(axis);
    both = layout_of(*item, axes, nullptr);
    both.is_mixed = !are_alike || is_mixed || other.is_mixed;
  }
  both.listed = listed == other.listed ? listed : std::nullopt;
  return both;
}

Sequence Sequence::of_rows(const Tensor& stacked) { return Sequence(Packed{Pile(stacked)}); }

Sequence Sequence::of_pieces(const Tensor& whole, int64_t axis, const Tensor& bounds) {
  return Sequence(Packed{Pile(moveaxis(whole, axis, 0)), Pile(bounds), axis_index(axis, whole.rank())});
}

Dim Sequence::length() const {
  if (!packed_) return items_.size();
  return packed_->bounds ? max(packed_->bounds->count() - 1, 0) : packed_->rows.count();
}

Layout Sequence::layout(const IsLocal& is_local) const {
  if (!packed_) {
    Layout all;
    for (const Tensor& item : items_) all = all.joined_with(layout_of(item.type(), {}, is_local));
    all.listed = items_.size();
    return all;
  }
  TensorType item{packed_->rows.type().dtype, part(packed_->rows.type().shape, 1)};
  if (!packed_->bounds) return layout_of(item, {}, is_local);
  item.shape.insert(item.shape.begin() + packed_->ragged_axis, 0);
  return layout_of(item, {packed_->ragged_axis}, is_local);
}

Sequence::Packed Sequence::packed_as(const Layout& layout) const {
  if (!layout.item) refuse_misfit("the sequence is empty");
  if (layout.is_mixed || layout.ragged_axes.size() > 1)
    refuse(
        "where only the run knows a sequence's length or a position in it, its items may differ along one "
        "axis at most");
  const DType dtype = layout.item->dtype;
  if (layout.ragged_axes.empty()) {
    if (packed_) return *packed_;
    return {Pile(items_.empty() ? empty(joined({0}, layout.item->shape), dtype) : stack(items_))};
  }
  const int64_t axis = *layout.ragged_axes.begin();
  if (packed_ && packed_->bounds) return *packed_;
  if (packed_) {
    const Tensor rows = moveaxis(packed_->rows.rows(), axis + 1, 1);
    return {Pile(flatten(rows, 0, 1)), Pile(arange(length() + 1) * rows.size(1)), axis};
  }
  Tensors bounds{zeros({1}, DType::i64)};
  Dim total;
  for (const Tensor& item : items_) bounds.push_back(from_dims({total += item.size(axis)}, {1}));
  return {Pile(moveaxis(items_.empty() ? empty(layout.item->shape, dtype) : concat(items_, axis), axis, 0)),
          Pile(concat(bounds)), axis};
}

Dim Sequence::from_start(Dim position, Dim last) const {
  const Dim index = position + min(max(-position, 0), 1) * length();
  const std::string reason =
      fmt::format("position {} is out of range for a sequence of {}", brief(position), brief(length()));
  require_at_most(0, index, reason);
  require_at_most(index, last, reason);
  return index;
}

Tensor Sequence::at(Dim position) const {
  const Dim index = from_start(position, length() - 1);
  if (!packed_ && index.is_constant()) return items_[index.constant()];
  const auto [rows, bounds, axis] = packed_as(layout());
  if (!bounds) return select(rows.rows(), 0, index);
  const Tensor ends = narrow(bounds->rows(), 0, index, 2);
  const Dim size = to_size(diff(ends), rows.count());
  return moveaxis(narrow(rows.rows(), 0, bound_at(*bounds, index, rows.count()), size), 0, axis);
}

/// With `inserted` in the place of the items from `first` up to `end`.
Sequence Sequence::spliced(Dim first, Dim end, const Sequence& inserted) const {
  if (!packed_ && first.is_constant())
    return Sequence(
        joined(joined(part(items_, 0, first.constant()), inserted.items_), part(items_, end.constant())));
  const Layout both = layout().joined_with(inserted.layout());
  const Packed old = packed_as(both), added = inserted.packed_as(both);
  const auto splice = [](const Pile& pile, Dim from, Dim to, const Tensor& middle) {
    const Tensor all = pile.rows();
    return concat({narrow(all, 0, 0, from), middle, narrow(all, 0, to, pile.count() - to)});
  };
  if (!old.bounds)
    return Sequence(Packed{first == length() ? old.rows.with(added.rows.rows())
                                             : Pile(splice(old.rows, first, end, added.rows.rows()))});
  const Tensor added_ends = slice(added.bounds->rows(), 0, 1);
  if (first == length())
    return Sequence(Packed{old.rows.with(added.rows.rows()), old.bounds->with(added_ends + old.rows.count()),
                           old.ragged_axis});
  const Tensor rows = splice(old.rows, bound_at(*old.bounds, first, old.rows.count()),
                             bound_at(*old.bounds, end, old.rows.count()), added.rows.rows());
  const Tensor sizes = splice(Pile(diff(old.bounds->rows())), first, end, diff(added.bounds->rows()));
  return Sequence(Packed{Pile(rows), Pile(pad(cumsum(sizes, 0), {1}, {0}, 0)), old.ragged_axis});
}

Sequence Sequence::with(Dim position, const Tensor& item) const {
  const Dim index = position == length() ? position : from_start(position, length());
  return spliced(index, index, Sequence({item}));
}

Sequence Sequence::without(Dim position) const {
  const Dim index = from_start(position, length() - 1);
  return spliced(index, index + 1, Sequence(Tensors()));
}

Tensor Sequence::concatenated(int64_t axis) const {
  if (!packed_) return concat(items_, axis);
  axis = axis_index(axis, layout().item->rank());
  if (packed_->bounds && axis == packed_->ragged_axis) return moveaxis(packed_->rows.rows(), 0, axis);
  return flatten(stacked(axis), axis, axis + 1);
}

Tensor Sequence::stacked(int64_t axis) const {
  if (!packed_) return stack(items_, axis);
  const auto& [rows, bounds, ragged_axis] = *packed_;
  if (!bounds) return moveaxis(rows.rows(), 0, axis);
  const Dim size = floor_div(rows.count(), length());
  require_true(all(bounds->rows() == arange(bounds->count()) * size),
               "the items that are joined must have one shape");
  return moveaxis(moveaxis(unflatten(rows.rows(), 0, {length(), size}), 1, ragged_axis + 1), 0, axis);
}

Tensors Sequence::parts(const Layout& layout) const {
  if (layout.listed) return items_;
  const Packed packed = packed_as(layout);
  return joined(packed.rows.parts(), packed.bounds ? packed.bounds->parts() : Tensors());
}

Sequence Sequence::take_from(std::span<const Tensor>& parts, const Layout& layout) {
  if (layout.listed) {
    Tensors items;
    while (items.size() < *layout.listed) items.push_back(take_one(parts));
    return Sequence(items);
  }
  const Pile rows = Pile::take_from(parts);
  if (layout.ragged_axes.empty()) return Sequence(Packed{rows});
  return Sequence(Packed{rows, Pile::take_from(parts), *layout.ragged_axes.begin()});
}

}  // namespace kiln::onnx
