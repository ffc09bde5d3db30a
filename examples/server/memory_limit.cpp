#include "memory_limit.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "refusal.h"

namespace server {

size_t available_memory() {
  size_t least = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"})
    if (size_t limit = 0; std::ifstream(path) >> limit) least = std::min(least, limit);
  return least;
}

void MemoryLimit::Claim::raise_to(double bytes, const char* purpose) {
  const auto wanted = static_cast<size_t>(std::min(bytes, limit_.most_ + 1.0));
  if (wanted <= bytes_) return;
  if (!limit_.take(wanted - bytes_))
    throw Refusal(std::string(purpose) + " would take more memory than the server has left",
                  Status::unavailable);
  bytes_ = wanted;
}

bool MemoryLimit::take(size_t bytes) {
  size_t used = used_;
  do {
    if (bytes > most_ - used) return false;
  } while (!used_.compare_exchange_weak(used, used + bytes));
  return true;
}

// Whole pages, so that what is freed goes back to the system at once.
void* MemoryLimit::do_allocate(size_t bytes, size_t /*alignment*/) {
  if (!take(bytes)) throw std::bad_alloc();
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    used_ -= bytes;
    throw std::bad_alloc();
  }
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

void MemoryLimit::do_deallocate(void* memory, size_t bytes, size_t /*alignment*/) {
  munmap(memory, bytes);
  used_ -= bytes;
}

}  // namespace server
