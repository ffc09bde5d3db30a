#include "kiln/runtime/memory/overlay_room.h"

#include "kiln/exec_format/fields.h"

namespace kiln::loader {

void OverlayRoom::load(int overlay) {
  const fb::Image& image = executable_.image();
  // The JIT has all of its code in memory.
  if (overlay == loaded_ || image.segment() < 0) return;
  const uint32_t segment = image.overlay_segments()->Get(overlay);
  loaded_ = -1;
  code_.resize(executable_.segment(segment).size());
  code_.make_writable();
  executable_.read(segment, 0, code_.bytes());
  code_.make_executable();
  loaded_ = overlay;
}

kiln_kernel OverlayRoom::kernel(uint32_t index) {
  load(exec_format::overlay_of(executable_.description(), index));
  return reinterpret_cast<kiln_kernel>(&code_.bytes()[executable_.image().kernel_offsets()->Get(index)]);
}

}  // namespace kiln::loader
