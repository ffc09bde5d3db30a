#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln::loader {

/// Cores fetch cache lines in pairs, so this is how far apart two threads' hot data must be.
inline constexpr size_t sharing_distance = 128;

/// A reference to something callable as `body(begin, end, worker)` that throws nothing.
class LoopBody {
 public:
  LoopBody() = default;

  template <class Body>
  static LoopBody of(const Body& body) {
    LoopBody result;
    result.body_ = &body;
    result.call_ = [](const void* erased, int64_t begin, int64_t end, int worker) {
      (*static_cast<const Body*>(erased))(begin, end, worker);
    };
    return result;
  }

  void operator()(int64_t begin, int64_t end, int worker) const { call_(body_, begin, end, worker); }

 private:
  const void* body_ = nullptr;
  void (*call_)(const void*, int64_t, int64_t, int) = nullptr;
};

/// The items of one worker's part of a loop that nobody has claimed yet.
struct alignas(sharing_distance) Share {
  std::atomic<int64_t> next = 0;
  int64_t end = 0;
};

/// One loop, divided into a contiguous share for each worker. The same worker gets the same part of every
/// loop, so it tends to find the previous kernel's results in its own cache.
class ParallelLoop {
 public:
  ParallelLoop() = default;

  /// `grain` is the fewest items that are worth a claim.
  ParallelLoop(LoopBody body, int64_t items, int64_t grain, std::span<Share> shares);

  /// Does this worker's share and then what is left of the others'. Once any one worker has returned,
  /// every item is claimed.
  void work(int worker) const;

 private:
  void drain(Share& share, int worker) const;

  LoopBody body_;
  std::span<Share> shares_;
  int64_t grain_ = 1;
};

}  // namespace kiln::loader
