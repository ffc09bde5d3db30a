#include "kiln/python/native/output_pool.h"

#include <algorithm>
#include <bit>
#include <new>
#include <stdexcept>
#include <string>

namespace kiln::python {
namespace {

constexpr size_t cache_line = 64;
/// The C library recycles smaller blocks itself.
constexpr size_t least_pooled = 128 << 10;

/// Up to an eighth more, so that a cache which grows by a row goes on fitting its block.
size_t capacity_for(size_t bytes) {
  const size_t step = bytes < least_pooled ? cache_line : std::bit_floor(bytes) / 8;
  return (bytes / step + 1) * step;
}

/// Python raises it as a MemoryError with this text.
class Shortage final : public std::bad_alloc {
 public:
  explicit Shortage(size_t bytes) : message_("cannot allocate " + std::to_string(bytes) + " bytes") {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it is copied without throwing.
};

}  // namespace

OutputPool::Block OutputPool::allocate(size_t bytes) {
  const size_t capacity = capacity_for(bytes);
  Block block(static_cast<std::byte*>(std::aligned_alloc(cache_line, capacity)), {{}, capacity});
  if (!block) throw Shortage(bytes);
  return block;
}

OutputPool::Block OutputPool::take(size_t bytes) {
  if (bytes < least_pooled) return allocate(bytes);
  Block block;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    const auto fits = [&](const Block& spare) { return spare.get_deleter().capacity == capacity_for(bytes); };
    if (const auto found = std::ranges::find_if(spare_, fits); found != spare_.end()) {
      block = std::move(*found);
      spare_.erase(found);
    }
  }
  if (!block) block = allocate(bytes);
  block.get_deleter().pool = weak_from_this();
  return block;
}

void OutputPool::set_limit(size_t bytes) {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    limit_ = bytes + bytes / 8;
    // What this call had no use for is of another size.
    spare_.clear();
    spare_.reserve(limit_ / least_pooled);
  }
}

void OutputPool::Release::operator()(std::byte* memory) const noexcept {
  if (const std::shared_ptr<OutputPool> home = pool.lock()) {
    const std::unique_lock lock(home->mutex_, std::try_to_lock);
    size_t total = capacity;
    for (size_t i = 0; lock && i < home->spare_.size(); ++i) total += home->spare_[i].get_deleter().capacity;
    if (lock && total <= home->limit_) return home->spare_.push_back(Block(memory, {{}, capacity}));
  }
  std::free(memory);
}

}  // namespace kiln::python
