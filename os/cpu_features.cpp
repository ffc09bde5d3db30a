#include "kiln/os/cpu_features.h"

#include <array>
#include <cstdint>

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace kiln {
namespace {

#if defined(__x86_64__)

/// The CPUID registers that hold feature bits.
enum Word : uint8_t {
  leaf1_ecx,
  leaf1_edx,
  leaf7_ebx,
  leaf7_ecx,
  leaf7_edx,
  leaf7_1_eax,
  extended_ecx,
  word_count
};

/// The registers that the operating system must save, as bits of XCR0.
enum State : uint8_t { basic = 0, ymm = 0x06, zmm = 0xe6 };

struct Feature {
  std::string_view name;
  Word word;
  uint8_t bit;
  State state = basic;
};

constexpr Feature features[] = {
    {"cx8", leaf1_edx, 8},
    {"cmov", leaf1_edx, 15},
    {"mmx", leaf1_edx, 23},
    {"fxsr", leaf1_edx, 24},
    {"sse", leaf1_edx, 25},
    {"sse2", leaf1_edx, 26},
    {"sse3", leaf1_ecx, 0},
    {"ssse3", leaf1_ecx, 9},
    {"cx16", leaf1_ecx, 13},
    {"sse4.1", leaf1_ecx, 19},
    {"sse4.2", leaf1_ecx, 20},
    {"crc32", leaf1_ecx, 20},
    {"movbe", leaf1_ecx, 22},
    {"popcnt", leaf1_ecx, 23},
    {"xsave", leaf1_ecx, 26},
    {"sahf", extended_ecx, 0},
    {"lzcnt", extended_ecx, 5},
    {"bmi", leaf7_ebx, 3},
    {"bmi2", leaf7_ebx, 8},
    {"fma", leaf1_ecx, 12, ymm},
    {"avx", leaf1_ecx, 28, ymm},
    {"f16c", leaf1_ecx, 29, ymm},
    {"avx2", leaf7_ebx, 5, ymm},
    {"avxvnni", leaf7_1_eax, 4, ymm},
    {"avx512f", leaf7_ebx, 16, zmm},
    {"avx512dq", leaf7_ebx, 17, zmm},
    {"avx512cd", leaf7_ebx, 28, zmm},
    {"avx512bw", leaf7_ebx, 30, zmm},
    {"avx512vl", leaf7_ebx, 31, zmm},
    {"avx512vbmi", leaf7_ecx, 1, zmm},
    {"avx512vnni", leaf7_ecx, 11, zmm},
    {"avx512fp16", leaf7_edx, 23, zmm},
    {"avx512bf16", leaf7_1_eax, 5, zmm},
};

class Host {
 public:
  // A hypervisor traps each CPUID, so every leaf is read only once.
  Host() {
    unsigned highest_leaf = 0, highest_subleaf = 0, unused = 0;
    __cpuid(0, highest_leaf, unused, unused, unused);
    __cpuid(1, unused, unused, words_[leaf1_ecx], words_[leaf1_edx]);
    __cpuid(0x80000001, unused, unused, words_[extended_ecx], unused);
    if (highest_leaf >= 7)
      __cpuid_count(7, 0, highest_subleaf, words_[leaf7_ebx], words_[leaf7_ecx], words_[leaf7_edx]);
    if (highest_subleaf >= 1) __cpuid_count(7, 1, words_[leaf7_1_eax], unused, unused, unused);
    if (words_[leaf1_ecx] & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(saved_state_), "=d"(unused) : "c"(0));
  }

  bool has(const Feature& feature) const {
    return (words_[feature.word] >> feature.bit & 1) && (saved_state_ & feature.state) == feature.state;
  }

 private:
  std::array<unsigned, word_count> words_{};
  unsigned saved_state_ = 0;
};

#else

struct Feature {
  std::string_view name;
  unsigned long word;
  unsigned long mask;
};

/// Linux's HWCAP2_I8MM and HWCAP2_BF16, which the headers of glibc 2.28 lack.
constexpr unsigned long has_i8mm = 1 << 13, has_bf16 = 1 << 14;

constexpr Feature features[] = {
    {"fp-armv8", AT_HWCAP, HWCAP_FP},      {"neon", AT_HWCAP, HWCAP_ASIMD},
    {"fullfp16", AT_HWCAP, HWCAP_ASIMDHP}, {"dotprod", AT_HWCAP, HWCAP_ASIMDDP},
    {"sve", AT_HWCAP, HWCAP_SVE},          {"i8mm", AT_HWCAP2, has_i8mm},
    {"bf16", AT_HWCAP2, has_bf16},
};

struct Host {
  bool has(const Feature& feature) const { return (getauxval(feature.word) & feature.mask) != 0; }
};

#endif

}  // namespace

bool host_has_feature(std::string_view name) {
  static const Host host;
  for (const Feature& feature : features)
    if (feature.name == name) return host.has(feature);
  return false;
}

}  // namespace kiln
