// A library that hides AVX-512, AMX and VNNI from the libraries that its process loads afterwards. ONNX
// Runtime has no setting for that, and a race on AVX2 is fair only if every entrant keeps to it.

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <initializer_list>

namespace {

bool allow_cpuid(bool is_allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_allowed ? 1 : 0) == 0; }

constexpr unsigned bits(std::initializer_list<int> positions) {
  unsigned mask = 0;
  for (const int position : positions) mask |= 1U << position;
  return mask;
}

void answer_cpuid(int /*signal*/, siginfo_t* fault, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number
  const auto* instruction = reinterpret_cast<const char*>(registers[REG_RIP]);
  if (fault->si_code != SI_KERNEL || std::memcmp(instruction, "\x0f\xa2", 2) != 0) {
    std::signal(SIGSEGV, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]),
             part = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0, b = 0, c = 0, d = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, part, a, b, c, d);
  allow_cpuid(false);
  if (leaf == 7 && part == 0) {
    b &= ~bits({16, 17, 21, 26, 27, 28, 30, 31});
    c &= ~bits({1, 6, 11, 12, 14});
    d &= ~bits({2, 3, 8, 22, 23, 24, 25});
  }
  if (leaf == 7 && part == 1) a = d = 0;
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

}  // namespace

/// For this thread and those that it starts. It gives 0 unless the CPU and Linux can trap `cpuid`.
extern "C" [[gnu::visibility("default")]] int keep_to_avx2() {
  struct sigaction action = {};
  action.sa_sigaction = answer_cpuid;
  action.sa_flags = SA_SIGINFO;
  return sigaction(SIGSEGV, &action, nullptr) == 0 && allow_cpuid(false) ? 1 : 0;
}
