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

/// Turns the expressions and addresses of an entry point's steps into sizes and pointers.
class Memory {
 public:
  Memory(const Executable& executable, const Dimensions& dimensions, Workspace& workspace, CallMemory& call)
      : executable_(executable), dimensions_(dimensions), workspace_(workspace), call_(call) {}

  int64_t value(uint32_t expression) const { return dimensions_.values()[expression]; }
  /// The same, for one that must not be negative.
  size_t size(uint32_t expression) const;

  /// Whether an address can change in the course of a run.
  bool is_late(const fb::Address& address) const;
  bool is_late(uint32_t expression) const { return dimensions_.is_late(expression); }

  /// Throws unless there are `bytes` at the address.
  std::byte* locate(const fb::Address& address, size_t bytes, const Frame* frame) const;
  std::byte* locate_array(const fb::Address& address, size_t count, size_t item_bytes,
                          const Frame* frame) const;
  void reserve(const fb::Reserve& step, const Frame* frame) const;

  RemotePlace locate_remote(const fb::Address& address, const Frame* frame) const;
  /// Any thread may call these.
  void read(const RemotePlace& from, std::span<std::byte> into) const;
  void write(const RemotePlace& to, std::span<const std::byte> bytes) const;

 private:
  std::span<const std::byte> region(const fb::Address& address, const Frame* frame) const;

  const Executable& executable_;
  const Dimensions& dimensions_;
  Workspace& workspace_;
  CallMemory& call_;
};

}  // namespace kiln::loader
