#pragma once

#include <atomic>
#include <cstdint>

namespace kiln::loader {

/// The count of random draws that several contexts share. Runs that follow one another count as they would
/// in one context. A run that overlaps another cannot know how many draws that one will make, and so counts
/// from a far-off number of its own. Nobody waits.
class RandomCounter {
 public:
  struct Loan {
    uint64_t start = 0;
    bool is_first = false;  ///< No other run had the count.
  };

  Loan lend() {
    if (!is_lent_.exchange(true)) return {count_, true};
    return {count_ + ++overlaps_ * overlap_spacing, false};
  }

  /// `end` is what the run has counted up to. A count that has been set meanwhile stays.
  void take_back(Loan loan, uint64_t end) {
    if (!loan.is_first) return;
    count_.compare_exchange_strong(loan.start, end);
    is_lent_ = false;
  }

  uint64_t get() const { return count_; }
  void set(uint64_t count) { count_ = count; }

 private:
  /// Large and odd, like the spacings that the importers add for each operator and replica.
  static constexpr uint64_t overlap_spacing = 0xa0761d6478bd642f;

  std::atomic<uint64_t> count_ = 0, overlaps_ = 0;
  std::atomic<bool> is_lent_ = false;
};

}  // namespace kiln::loader
