#include "kiln/runtime/threads/parallel_loop.h"

#include <algorithm>

namespace kiln::loader {
namespace {

/// Each claim takes half of what is left, so a share goes in about log2 of this many claims.
constexpr int64_t most_grains_per_share = 64;

}  // namespace

ParallelLoop::ParallelLoop(LoopBody body, int64_t items, int64_t grain, std::span<Share> shares)
    : body_(body), shares_(shares) {
  const int64_t each = items / std::ssize(shares);
  int64_t spare = items % std::ssize(shares);
  grain_ = std::max({grain, each / most_grains_per_share, int64_t{1}});
  int64_t begin = 0;
  for (Share& share : shares) {
    share.next.store(begin, std::memory_order_relaxed);
    begin += each + (spare-- > 0);
    share.end = begin;
  }
}

void ParallelLoop::work(int worker) const {
  for (Share& share : shares_.subspan(worker)) drain(share, worker);
  for (Share& share : shares_.first(worker)) drain(share, worker);
}

void ParallelLoop::drain(Share& share, int worker) const {
  // Claims need no ordering: handing the loop to a worker, and waiting for it, order the data.
  int64_t begin = share.next.load(std::memory_order_relaxed);
  while (begin < share.end) {
    const int64_t half = (share.end - begin) / 2;
    const int64_t end = half < grain_ ? share.end : share.end - half;
    if (!share.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
    body_(begin, end, worker);
    begin = end;
  }
}

}  // namespace kiln::loader
