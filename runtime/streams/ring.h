#pragma once

#include <vector>

#include "kiln/runtime/load/signature.h"
#include "kiln/runtime/memory/buffer.h"

namespace kiln::loader {

/// A tensor on its way. Its memory stays for the next.
class Slot {
 public:
  explicit Slot(const Allocator& allocator) : buffer_(allocator) {}

  kiln_tensor tensor() const { return {dtype_, shape_.size(), shape_.data(), data_}; }

  /// Gives room for a tensor of this type. It takes the shape from `like`, and none of the data.
  std::span<std::byte> prepare(const kiln_tensor& like);
  void copy(const kiln_tensor& tensor);
  /// Refers to data that outlasts its use.
  void borrow(const kiln_tensor& tensor);

 private:
  kiln_dtype dtype_ = KILN_F32;
  std::vector<int64_t> shape_;
  const void* data_ = nullptr;
  Buffer buffer_;
};

/// Element number m of a stream lies in slot m, round and round.
class Ring {
 public:
  explicit Ring(const Allocator& allocator) : allocator_(allocator) { set_depth(1); }

  int64_t depth() const { return std::ssize(slots_); }
  void set_depth(int64_t depth);
  Slot& operator[](int64_t element) { return slots_[element % depth()]; }

 private:
  Allocator allocator_;
  std::vector<Slot> slots_;
};

}  // namespace kiln::loader
