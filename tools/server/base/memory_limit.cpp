#include "kiln/server/base/memory_limit.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "kiln/server/base/refusal.h"

namespace kiln::server {
namespace {

bool add_within(std::atomic<size_t>& total, size_t bytes, size_t most) {
  size_t before = total;
  do {
    if (bytes > most - before) return false;
  } while (!total.compare_exchange_weak(before, before + bytes));
  return true;
}

}  // namespace

size_t available_memory() {
  size_t least = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"})
    if (size_t limit = 0; std::ifstream(path) >> limit) least = std::min(least, limit);
  return least;
}

bool MemoryLimit::take(size_t bytes) {
  if (add_within(used_, bytes, most_)) return true;
  if (bytes > most_) return false;
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(reclaimers_, [&](const auto& free_spare) {
    free_spare();
    return add_within(used_, bytes, most_);
  });
}

MemoryLimit::Reclaimer::Reclaimer(MemoryLimit& limit, std::function<void()> free_spare) : limit_(limit) {
  const std::scoped_lock lock(limit.mutex_);
  position_ = limit.reclaimers_.insert(limit.reclaimers_.end(), std::move(free_spare));
}

MemoryLimit::Reclaimer::~Reclaimer() {
  const std::scoped_lock lock(limit_.mutex_);
  limit_.reclaimers_.erase(position_);
}

Claim& Claim::operator=(Claim&& other) noexcept {
  std::swap(limit_, other.limit_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

void Claim::raise_to(double bytes, const char* purpose) {
  const auto wanted = static_cast<size_t>(std::min(bytes, limit_->most_ + 1.0));
  if (wanted <= bytes_) return;
  if (!limit_->take(wanted - bytes_))
    throw Refusal(std::string(purpose) + " would take more memory than the server has left",
                  Status::unavailable);
  bytes_ = wanted;
}

void MemoryLimit::Allowance::renew(size_t bytes) {
  most_ = held_ + bytes;
  was_exceeded_ = false;
}

// Whole pages, so that what is freed goes back to the system at once.
void* MemoryLimit::Allowance::do_allocate(size_t bytes, size_t /*alignment*/) {
  if (!add_within(held_, bytes, most_)) {
    was_exceeded_ = true;
    throw std::bad_alloc();
  }
  if (limit_.take(bytes)) {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED) {
      madvise(memory, bytes, MADV_HUGEPAGE);
      return memory;
    }
    limit_.used_ -= bytes;
  }
  held_ -= bytes;
  throw std::bad_alloc();
}

void MemoryLimit::Allowance::do_deallocate(void* memory, size_t bytes, size_t /*alignment*/) {
  munmap(memory, bytes);
  limit_.used_ -= bytes;
  held_ -= bytes;
}

}  // namespace kiln::server
