// The system promises more memory than it has, and kills the process that takes it at its word. So the server
// counts what requests ask for, and refuses those that would not fit.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory_resource>

namespace server {

/// What the machine has, or the container if that is less.
size_t available_memory();

/// Contexts allocate from it, and requests claim what their messages take besides.
class MemoryLimit final : public std::pmr::memory_resource {
 public:
  explicit MemoryLimit(size_t bytes) : most_(bytes) {}

  bool is_half_used() const { return used_ > most_ / 2; }

  /// Counts, for as long as it lives, bytes that are allocated elsewhere.
  class Claim {
   public:
    explicit Claim(MemoryLimit& limit) : limit_(limit) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { limit_.used_ -= bytes_; }

    /// Throws a Refusal that names the `purpose` if they do not fit.
    void raise_to(double bytes, const char* purpose);

   private:
    MemoryLimit& limit_;
    size_t bytes_ = 0;
  };

 private:
  bool take(size_t bytes);

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* memory, size_t bytes, size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  const size_t most_;
  std::atomic<size_t> used_ = 0;
};

}  // namespace server
