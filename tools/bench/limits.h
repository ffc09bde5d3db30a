// What this machine can do at best, for a kernel's speed to be compared with.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace kiln::tools {

struct Peak {
  std::string_view target;
  double gflops;
};

/// What f32 multiply-adds on registers reach with each instruction set of this CPU, the best set first.
std::vector<Peak> multiply_add_peaks(int threads, int attempts);

/// The best GB/s at which the threads read this many bytes between them, over and over.
double read_bandwidth(int threads, size_t bytes, int attempts);

}  // namespace kiln::tools
