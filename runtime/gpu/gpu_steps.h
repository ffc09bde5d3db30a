// What a run on a GPU does in place of calling kernels and copying. None of it waits for the device.
#pragma once

#include "kiln/runtime/memory/memory.h"

namespace kiln::loader {

class GpuSteps {
 public:
  GpuSteps(const Executable& executable, const fb::Entry& entry, Workspace& workspace, const Memory& memory,
           const CallMemory& call)
      : executable_(executable), entry_(entry), workspace_(workspace), memory_(memory), call_(call) {}

  void upload_inputs() const;
  void launch(const fb::Launch& step, const Frame* frame);
  void copy(const fb::Copy& step, const Frame* frame) const;
  void download_outputs() const;

 private:
  const Executable& executable_;
  const fb::Entry& entry_;
  Workspace& workspace_;
  const Memory& memory_;
  const CallMemory& call_;
  std::vector<GpuSpan> buffers_;
};

}  // namespace kiln::loader
