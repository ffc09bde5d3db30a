#pragma once

#include <cstdlib>
#include <memory>
#include <mutex>
#include <vector>

namespace kiln::python {

/// Memory for an entry point's results. The C library hands large blocks back to the system when they are
/// freed, and a decoder would then spend each step faulting in the pages of its caches. So the blocks of
/// results that Python has dropped wait here for the next call, up to as many bytes as the last call took.
class OutputPool : public std::enable_shared_from_this<OutputPool> {
 public:
  struct Release {
    std::weak_ptr<OutputPool> pool;
    size_t capacity;
    void operator()(std::byte* memory) const noexcept;
  };
  using Block = std::unique_ptr<std::byte, Release>;

  /// Straight from the C library, and back to it.
  static Block allocate(size_t bytes);
  Block take(size_t bytes);
  /// Says how much a call's results took.
  void set_limit(size_t bytes);

 private:
  std::mutex mutex_;  // only ever tried, so that a fork cannot leave anyone waiting
  std::vector<Block> spare_;
  size_t limit_ = 0;
};

}  // namespace kiln::python
