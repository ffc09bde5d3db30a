#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kiln/exec_format/kernel_abi.h"
#include "kiln/runtime.h"
#include "kiln/runtime/memory/allocator.h"

namespace kiln::loader {

struct CustomOp {
  std::string name;
  kiln_custom_function function = nullptr;
  std::shared_ptr<void> user_data;
};

struct StreamOptions {
  int depth = 3;
  bool keep_last = false;
  bool low_latency = false;
  size_t timed_stages = 0;  ///< How many turns to record, for the profiler.
};

struct LoadOptions {
  int threads = 0;     ///< For the checksums. 0: as many as this process may use.
  std::string target;  ///< Empty: the one that KILN_TARGET names, or else the best.
  std::string gpu;     ///< Empty: the device that KILN_GPU names, or else the best.
  std::vector<CustomOp> custom_ops;
  bool mpi = false;  ///< These two are for contexts and streams.
  StreamOptions stream;

  Allocator allocator;  ///< A context that is given none has its executable's.

  /// From the JIT: the code for each of `kernel_names`, in place of the first image's.
  std::vector<kiln_kernel> kernels;
  std::shared_ptr<void> kernel_owner;  ///< Released after the executable and its last context.
};

}  // namespace kiln::loader
