#pragma once

#include <cstdint>

namespace kiln {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing. The mode and the
/// exception flags that it found are put back afterwards. <cfenv> would do the same, but it also saves the
/// x87 unit, which kernels never use and which takes a hundred times as long.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(read()) { write(standard); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { write(saved_); }

 private:
#if defined(__x86_64__)
  using State = uint32_t;
  static constexpr State standard = 0x1f80;
  static State read() { return __builtin_ia32_stmxcsr(); }
  static void write(State state) { __builtin_ia32_ldmxcsr(state); }
#else
  struct State {
    uint64_t control;
    uint64_t status;
  };
  static constexpr State standard{0, 0};
  static State read() {
    State state;
    asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(state.control), "=r"(state.status));
    return state;
  }
  static void write(State state) {
    asm volatile("msr fpcr, %0; msr fpsr, %1" : : "r"(state.control), "r"(state.status));
  }
#endif

  State saved_;
};

}  // namespace kiln
