// Which of a file's programs and images to run, and on what.
#pragma once

#include "kiln/runtime/gpu/gpu.h"
#include "kiln/runtime/load/load_options.h"

namespace kiln::loader {

struct ProgramChoice {
  uint32_t image_index = 0;
  std::unique_ptr<Gpu> gpu;  // null on a CPU
};

/// Takes the target and the device that the options name, or else those of KILN_TARGET and KILN_GPU. With
/// neither, it takes a real GPU that can run the file, and otherwise the best image that this CPU can. The
/// reader then describes the program that was chosen.
ProgramChoice choose_program(exec_format::Reader& file, const LoadOptions& options);

}  // namespace kiln::loader
