// Prints, as JSON, this machine's multiply-add peaks, or with BYTES its bandwidth for reading that many.
#include "kiln/tools/bench/limits.h"

#include <fmt/core.h>

#include <cstdlib>

int main(int argc, char** argv) {
  constexpr int attempts = 15;
  const int threads = argc == 2 || argc == 3 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 0;
  if (threads < 1) {
    fmt::print(stderr, "usage: machine-limits THREADS [BYTES]\n");
    return 2;
  }
  if (argc == 3) {
    fmt::print("{:.1f}\n",
               kiln::tools::read_bandwidth(threads, std::strtoull(argv[2], nullptr, 10), attempts));
    return 0;
  }
  for (char separator = '{';
       const auto& [target, gflops] : kiln::tools::multiply_add_peaks(threads, attempts)) {
    fmt::print("{}\"{}\": {:.1f}", separator, target, gflops);
    separator = ',';
  }
  fmt::print("}}\n");
}
