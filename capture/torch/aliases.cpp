#include "kiln/capture/torch/aliases.h"

#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/gradients.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln::torch {

Alias::Alias(Value* value, const IndexMap& layout, InputNames inputs)
    : storage_(std::make_shared<Storage>(Storage{value, layout})),
      layout_(layout),
      value_(value),
      layout_inputs_(std::move(inputs)) {}

void Alias::branch_from(const Alias& source) {
  kinship_ = source.kinship_.branch(source.layout_inputs_,
                                    storage_ == source.storage_ ? Shape() : source.layout_.shape);
}

Alias Alias::view(Value* value, const IndexMap& layout) const {
  Alias alias = *this;
  alias.layout_ = layout;
  alias.value_ = value;
  alias.writes_seen_ = storage_->writes;
  return alias;
}

Value* Alias::read(const Builder& builder) {
  if (writes_seen_ == storage_->writes) return value_;
  Value* latest = read_at(builder, layout_);
  *this = view(is_detached_ && is_float(latest->dtype()) ? builder.add(Detach{}, {latest}) : latest, layout_);
  return value_;
}

Value* Alias::read_at(const Builder& builder, const IndexMap& layout) const {
  if (layout == storage_->layout) return storage_->value;
  Value* all = storage_->in_memory_order(builder);
  const bool is_all = layout.is_dense() && product(layout.shape) == all->type().elements();
  return is_all ? builder.reshape(all, layout.shape) : builder.add(View{layout}, {all});
}

void Alias::write(const Builder& builder, Value* value) {
  Storage& storage = *storage_;
  if (!storage.is_writable)
    fail(
        "writing to a tensor that has or is a conjugate view, or a view with elements of another size, is "
        "not supported");
  if (layout_ != storage.layout)
    for (size_t axis = 0; axis < layout_.shape.size(); ++axis)
      if (layout_.strides[axis] == 0 && !provably_at_most(layout_.shape[axis], 1))
        fail("writing to an expanded tensor is not supported");
  if (product(layout_.shape) == product(storage.layout.shape)) {
    storage = {value, layout_, storage.writes + 1};
  } else {
    Value* updated = builder.add(Update{layout_}, {storage.in_memory_order(builder), value});
    storage = {updated, IndexMap::dense(updated->shape()), storage.writes + 1};
  }
  kinship_.note_write();
  *this = view(value, layout_);
}

Value* Alias::Storage::in_memory_order(const Builder& builder) const {
  if (layout.is_dense()) return value;
  Dim extent = layout.offset + 1;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis)
    extent += (layout.shape[axis] - 1) * layout.strides[axis];
  return builder.add(Update{layout}, {builder.add(Empty{value->dtype(), {max(extent, 0)}}), value});
}

}  // namespace kiln::torch
