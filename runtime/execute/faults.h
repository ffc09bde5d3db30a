// The words for what a kernel reports. libkiln_vulkan.so uses them too.
#pragma once

#include <string>

#include "kiln/exec_format/kernel_abi.h"
#include "kiln/schema/executable_generated.h"

namespace kiln::loader {

std::string describe_bad_index(int64_t index, int64_t limit);

/// Starts with the node that has failed.
std::string describe_fault(const fb::Executable& program, const fb::Launch& launch, int32_t status,
                           const kiln_kernel_fault& fault);

}  // namespace kiln::loader
