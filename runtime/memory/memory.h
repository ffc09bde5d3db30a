#pragma once

#include <span>
#include <vector>

#include "kiln/runtime/execute/dimensions.h"
#include "kiln/runtime/memory/workspace.h"

namespace kiln::loader {

/// Where the tensors of one call lie.
class CallMemory {
 public:
  /// Makes room for an output whose size the run has just found out.
  virtual void reserve_output(size_t index, size_t bytes) = 0;

  std::vector<std::span<const std::byte>> input_bytes;
  std::vector<std::span<std::byte>> output_bytes;

 protected:
  ~CallMemory() = default;
};

/// A subroutine that is running.
struct Frame {
  const fb::Call& call;
  const Frame* caller;
};

/// In a segment or a remote buffer.
struct RemotePlace {
  fb::Space space{};
  uint32_t index = 0;
  uint64_t offset = 0;
};

/// One of the buffers that steps address, and an offset into it.
struct Region {
  fb::Space space;
  uint32_t index;
  std::span<const std::byte> whole;
  size_t offset = 0;
};

/// Throws if it overflows.
size_t array_bytes(size_t count, size_t item_bytes);

/// Turns the expressions and addresses of an entry point's steps into sizes and pointers.
class Memory {
 public:
  Memory(const Executable& executable, const Dimensions& dimensions, Workspace& workspace, CallMemory& call)
      : executable_(executable), dimensions_(dimensions), workspace_(workspace), call_(call) {}

  std::span<const int64_t> values() const { return dimensions_.values(); }

  int64_t value(uint32_t expression) const { return dimensions_.values()[expression]; }
  /// The same, for one that must not be negative.
  size_t size(uint32_t expression) const;
  size_t tensor_bytes(fb::ElementType type, const flatbuffers::Vector<uint32_t>& shape) const;

  /// Whether an address can change in the course of a run.
  bool is_late(const fb::Address& address) const;
  bool is_late(uint32_t expression) const { return dimensions_.is_late(expression); }

  /// Throws unless there are `bytes` at the address.
  std::byte* locate(const fb::Address& address, size_t bytes, const Frame* frame) const;
  void reserve(const fb::Reserve& step, const Frame* frame) const;

  /// A step on the host reads what `fetch` locates, and publishes what it has written. On a GPU they move the
  /// bytes, and `fetch` waits for the device unless the bytes came from the host.
  std::byte* fetch(const fb::Address& address, size_t bytes, const Frame* frame) const;
  void publish(const fb::Address& address, size_t bytes, const Frame* frame) const;

  /// Null on a CPU.
  GpuQueue* queue() const { return workspace_.queue(); }
  /// These reach no further than the end of the buffer.
  GpuSpan on_gpu(const fb::Address& address, size_t bytes, const Frame* frame) const;
  GpuSpan on_gpu(const Region& region) const;

  RemotePlace locate_remote(const fb::Address& address, const Frame* frame) const;
  /// Any thread may call these.
  void read(const RemotePlace& from, std::span<std::byte> into) const;
  void write(const RemotePlace& to, std::span<const std::byte> bytes) const;

 private:
  Region region(const fb::Address& address, const Frame* frame) const;
  const GpuMemory& mirror_of(const Region& region) const;

  const Executable& executable_;
  const Dimensions& dimensions_;
  Workspace& workspace_;
  CallMemory& call_;
  mutable std::vector<Mirror> call_mirrors_;  // of the inputs, and then of the outputs
};

}  // namespace kiln::loader
