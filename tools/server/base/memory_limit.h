// The system promises more memory than it has, and kills the process that takes it at its word. So the server
// counts what requests ask for, and refuses those that would not fit.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory_resource>
#include <mutex>
#include <utility>

namespace kiln::server {

/// What the machine has, or the container if that is less.
size_t available_memory();

/// What all requests together may take.
class MemoryLimit {
 public:
  explicit MemoryLimit(size_t bytes) : most_(bytes) {}

  size_t used() const { return used_; }
  bool is_half_used() const { return used_ > most_ / 2; }

  /// Counts, for as long as it lives, the bytes of a message or a tensor.
  class Claim {
   public:
    explicit Claim(MemoryLimit& limit) : limit_(&limit) {}
    Claim(Claim&& other) noexcept : limit_(other.limit_), bytes_(std::exchange(other.bytes_, 0)) {}
    Claim& operator=(Claim&& other) noexcept;
    ~Claim() { limit_->used_ -= bytes_; }

    /// These throw a Refusal that names the `purpose` if the bytes do not fit.
    void raise_to(double bytes, const char* purpose);
    void add(double bytes, const char* purpose) { raise_to(bytes_ + bytes, purpose); }

   private:
    MemoryLimit* limit_;
    size_t bytes_ = 0;
  };

  /// One context's allocator. Besides the common limit, it holds each run to a limit of its own.
  class Allowance final : public std::pmr::memory_resource {
   public:
    explicit Allowance(MemoryLimit& limit) : limit_(limit) {}

    /// From now on, the context may grow by this much.
    void renew(size_t bytes);
    bool was_exceeded() const { return was_exceeded_; }

   private:
    void* do_allocate(size_t bytes, size_t alignment) override;
    void do_deallocate(void* memory, size_t bytes, size_t alignment) override;
    bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

    MemoryLimit& limit_;
    std::atomic<size_t> held_ = 0, most_ = SIZE_MAX;
    std::atomic<bool> was_exceeded_ = false;
  };

  /// For as long as it lives, its function is called before anything is refused, to free what is only kept
  /// for later.
  class Reclaimer {
   public:
    Reclaimer(MemoryLimit& limit, std::function<void()> free_spare);
    Reclaimer(const Reclaimer&) = delete;
    Reclaimer& operator=(const Reclaimer&) = delete;
    ~Reclaimer();

   private:
    MemoryLimit& limit_;
    std::list<std::function<void()>>::iterator position_;
  };

 private:
  bool take(size_t bytes);

  const size_t most_;
  std::mutex mutex_;
  std::list<std::function<void()>> reclaimers_;
  std::atomic<size_t> used_ = 0;
};

using Claim = MemoryLimit::Claim;

inline constexpr const char *for_request = "reading the request", *for_answer = "the answer";

}  // namespace kiln::server
