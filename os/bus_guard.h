#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln {

/// Reading a mapped file past its end raises SIGBUS, and anyone who may write to the file can move its end.
/// While this guards a mapping, such a read gives zeros instead, and is counted. Any other SIGBUS goes on to
/// the handler that was there before.
class BusGuard {
 public:
  explicit BusGuard(std::span<const std::byte> mapping);
  BusGuard(const BusGuard&) = delete;
  BusGuard& operator=(const BusGuard&) = delete;
  ~BusGuard();

  /// Rises both before and after part of the mapping turns to zeros.
  uint64_t faults() const { return slot_->faults; }

  /// The handler can take no lock, so these are reused and never freed.
  struct Slot {
    std::atomic<bool> is_taken = true;
    std::atomic<const std::byte*> start = nullptr;
    std::atomic<size_t> size = 0;
    std::atomic<uint64_t> faults = 0;
    Slot* next = nullptr;
  };

 private:
  Slot* slot_;
};

}  // namespace kiln
