// From kernel bodies to machine code. The linker and the JIT take the same LLVM module.
#pragma once

#include "kiln/exec_format/kernel_abi.h"
#include "kiln/target/schedule.h"

namespace kiln {

struct NamedKernel {
  std::string name;
  Body body;
  KernelSchedule schedule;  // for the CPU that it is compiled for
};
using Kernels = std::vector<NamedKernel>;

/// Position independent, with no imports and no relocations.
struct CodeImage {
  std::vector<std::byte> bytes;
  std::vector<uint64_t> kernel_offsets;
};
CodeImage link_image(const Kernels& kernels, const Cpu& cpu);

struct JitCode {
  std::vector<kiln_kernel> kernels;
  std::shared_ptr<void> owner;
};
JitCode jit_compile(const Kernels& kernels, const Cpu& cpu);

std::string print_llvm_ir(const Kernels& kernels, const Cpu& cpu);
std::string print_assembly(const Kernels& kernels, const Cpu& cpu);

}  // namespace kiln
