#include "kiln/runtime/execute/faults.h"

#include "kiln/exec_format/fields.h"
#include "kiln/support/concat.h"

namespace kiln::loader {
namespace {

std::string describe(int32_t status, const kiln_kernel_fault& fault) {
  if (status == KILN_KERNEL_INDEX_OUT_OF_RANGE) return describe_bad_index(fault.value, fault.limit);
  if (status == KILN_KERNEL_DIVISION_BY_ZERO) return "integer division by zero";
  return concat({"the kernel failed with status ", status});
}

}  // namespace

std::string describe_bad_index(int64_t index, int64_t limit) {
  return concat({"index ", index, " is out of range for an axis of size ", limit});
}

std::string describe_fault(const fb::Executable& program, const fb::Launch& launch, int32_t status,
                           const kiln_kernel_fault& fault) {
  const auto& sources = *launch.sources();
  const flatbuffers::String* source = static_cast<uint64_t>(fault.source) < sources.size()
                                          ? sources[fault.source]
                                          : program.kernel_names()->Get(launch.kernel());
  return concat({exec_format::text_of(source), ": ", describe(status, fault)});
}

}  // namespace kiln::loader
