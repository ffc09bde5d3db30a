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

Claim& Claim::operator=(Claim&& other) noexcept {
  std::swap(limit_, other.limit_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

void Claim::raise_to(double bytes, const char* purpose) {
  const auto wanted = static_cast<size_t>(std::min(bytes, limit_->most_ + 1.0));
  if (wanted <= bytes_) return;
  if (!add_within(limit_->used_, wanted - bytes_, limit_->most_))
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
  if (add_within(limit_.used_, bytes, limit_.most_)) {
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
