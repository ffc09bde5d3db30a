// The whole contract between a GPU's generated code and libkiln_vulkan.so.
#pragma once

#include <cstdint>
#include <string_view>

#include "kiln/exec_format/kernel_abi.h"

namespace kiln::exec_format {

/// What an image of SPIR-V modules has as its architecture, and what each such image's name starts with.
inline constexpr std::string_view gpu_architecture = "spirv", gpu_target = "vulkan";

/// Every shader stays within these, and a device must offer them.
inline constexpr int most_invocations = 256, most_shared_bytes = 32 << 10;
/// Shaders compute offsets in 32 bits.
inline constexpr int64_t largest_gpu_tensor = INT32_MAX;
/// Of each buffer that a shader is given.
inline constexpr int shader_buffer_alignment = 16;

enum class SpecializationConstant : uint8_t {
  subgroup_size,
  /// 1 on a driver that runs on the CPU. Those divide exactly, and some cut long loops short.
  is_software,
};

struct PushConstants {
  uint64_t table;      // the address of a u32 that counts faults, which the arguments of many launches follow
  uint64_t arguments;  // where this launch's ShaderArguments lie in that table, in bytes
  uint64_t fault_log;  // the address of `logged_faults` ShaderFaults
  uint64_t dispatch;   // its number among those that share the log
};

/// These are followed by a u64 for the address of each buffer and of the scratch, and an i64 for each size.
/// They lie in memory, so that a recorded command can run again with other sizes.
struct ShaderArguments {
  uint32_t workgroups;  // a grid may have a few more, which do nothing
  uint32_t lowest_faulty_item = UINT32_MAX;
};

/// A queue keeps this many tables of arguments in device memory, which a memory budget has to count.
inline constexpr int batches_in_flight = 3, batch_argument_bytes = 64 << 10;

/// An invocation logs one unless a lower invocation of its dispatch has already failed.
struct ShaderFault {
  int64_t status;  // a kiln_kernel_status, or `loop_was_cut_short`
  int64_t dispatch;
  kiln_kernel_fault details;
};
inline constexpr int logged_faults = 256;
inline constexpr int64_t loop_was_cut_short = -1;

}  // namespace kiln::exec_format
