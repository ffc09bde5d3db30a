#include "kiln/tools/bench/limits.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <thread>

#include "kiln/os/pages.h"
#include "kiln/tools/bench/timing.h"

namespace kiln::tools {
namespace {

constexpr long steps = 4'000'000;
constexpr size_t line_bytes = 64, page_bytes = 4096;

/// Runs enough independent chains to hide the instruction's latency, and returns the operations done.
template <int Lanes, int Chains>
[[gnu::always_inline]] inline double multiply_add() {
  using Vector [[gnu::vector_size(4 * Lanes)]] = float;
  // Volatile, so that the compiler can neither predict the chains nor drop them.
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sums[Chains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (long step = 0; step < steps; ++step) {
#pragma GCC unroll 32
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  [[maybe_unused]] volatile Vector sink;
  for (const Vector& sum : sums) sink = sum;
  return 2.0 * Lanes * Chains * steps;
}

struct InstructionSet {
  const char* target;
  double (*run)();
};

#if defined(__x86_64__)

[[gnu::target("avx512f")]] double run_avx512() { return multiply_add<16, 24>(); }
[[gnu::target("avx2,fma")]] double run_avx2() { return multiply_add<8, 14>(); }
double run_sse() { return multiply_add<4, 14>(); }

std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> sets;
  if (__builtin_cpu_supports("avx512vl")) sets.push_back({"x86-64-v4", run_avx512});
  if (__builtin_cpu_supports("avx2")) sets.push_back({"x86-64-v3", run_avx2});
  sets.push_back({"x86-64-v2", run_sse});
  return sets;
}

#else

double run_neon() { return multiply_add<4, 24>(); }

std::vector<InstructionSet> instruction_sets() { return {{"aarch64", run_neon}}; }

#endif

/// One word of each cache line brings all of it. A few streams at once are faster on some CPUs.
double read_lines(const char* bytes, size_t count, size_t streams) {
  constexpr size_t least_read = 32 << 20;
  const size_t length = count / streams / line_bytes * line_bytes, passes = least_read / count + 1;
  char total = 0;
  for (size_t pass = 0; pass < passes; ++pass)
    for (size_t at = 0; at < length; at += line_bytes)
      for (size_t stream = 0; stream < streams; ++stream) {
        const char* line = bytes + stream * length + at;
        __builtin_prefetch(line + page_bytes, 0, 2);
        total = static_cast<char>(total + *static_cast<const volatile char*>(line));
      }
  [[maybe_unused]] const volatile char sink = total;
  return static_cast<double>(passes * streams * length);
}

/// The most that `work` gets done in a nanosecond. All threads run at once, since two of them may share a
/// core or a power budget.
double best_rate(int threads, int attempts, const std::function<double(int thread)>& work) {
  double best = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const Clock::time_point start = Clock::now();
    std::vector<std::jthread> others;
    for (int i = 1; i < threads; ++i) others.emplace_back(work, i);
    const double done = threads * work(0);
    others.clear();
    best = std::max(best, done / (1e6 * milliseconds(Clock::now() - start)));
  }
  return best;
}

}  // namespace

std::vector<Peak> multiply_add_peaks(int threads, int attempts) {
  std::vector<Peak> peaks;
  for (const InstructionSet& set : instruction_sets())
    peaks.push_back({set.target, best_rate(threads, attempts, [&](int) { return set.run(); })});
  return peaks;
}

double read_bandwidth(int threads, size_t bytes, int attempts) {
  const size_t share = std::max(bytes / threads, page_bytes);
  std::byte* first = map_pages(share * threads, Residency::when_touched);
  if (!first) throw std::bad_alloc();
  const std::span pages(first, share * threads);
  advise(pages, Advice::huge_pages);
  std::memset(first, 1, pages.size());
  double best = 0;
  for (const size_t streams : {1, 2, 4})
    best = std::max(best, best_rate(threads, attempts, [&](int thread) {
                      return read_lines(reinterpret_cast<const char*>(pages.data()) + thread * share, share,
                                        streams);
                    }));
  unmap_pages(pages);
  return best;
}

}  // namespace kiln::tools
