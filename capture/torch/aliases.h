// PyTorch's tensors are windows on storage that ops may overwrite; GraphIr's values never change.
#pragma once

#include "kiln/capture/torch/layouts.h"
#include "kiln/ir/builder.h"

namespace kiln::torch {

/// A PyTorch tensor: reading it gives a value that reflects every write so far, through any of its aliases.
class Alias {
 public:
  /// The first tensor of a new storage, in which it lies at `layout`. That may follow from the strides of
  /// `inputs`.
  Alias(Value* value, const IndexMap& layout, InputNames inputs);
  /// Another window on the same storage, whose elements are at present `value`.
  Alias view(Value* value, const IndexMap& layout) const;

  const IndexMap& layout() const { return layout_; }
  /// That of the storage. A view may take its elements for another type of the same size.
  DType stored_type() const { return storage_->value->dtype(); }
  bool was_written() const { return storage_->writes > 0; }
  const InputNames& layout_inputs() const { return layout_inputs_; }
  const Kinship& kinship() const { return kinship_; }
  /// Says that this tensor is a view of `source` or a copy, only because of their strides.
  void branch_from(const Alias& source);

  Value* read(const Builder& builder);
  void write(const Builder& builder, Value* value);
  /// Gradients pass neither through this tensor and its views, nor into what is written through them.
  void detach() { is_detached_ = true; }
  bool is_detached() const { return is_detached_; }
  void forbid_writes() { storage_->is_writable = false; }
  /// Where the part of the storage lies whose elements are known.
  const IndexMap& known_part() const { return storage_->layout; }
  /// The elements at any `layout` of the storage.
  Value* read_at(const Builder& builder, const IndexMap& layout) const;

 private:
  /// Held as the value of one tensor that covers it, so that a write to a whole tensor costs nothing.
  struct Storage {
    Value* value;
    IndexMap layout;
    int writes = 0;
    bool is_writable = true;

    Value* in_memory_order(const Builder& builder) const;
  };

  std::shared_ptr<Storage> storage_;
  IndexMap layout_;
  Value* value_;
  InputNames layout_inputs_;
  Kinship kinship_;
  int writes_seen_ = 0;
  bool is_detached_ = false;
};

}  // namespace kiln::torch
