// Gives a lowered program its machine code.
#pragma once

#include "kiln/compiler/monitor.h"
#include "kiln/lowering/lower.h"

namespace kiln {

/// The program's kernels, with their schedules for image number `image`.
Kernels kernels_of(const LoweredProgram& program, size_t image);

/// Makes the image of each of the table's levels, all at once. `on_progress` is told the share that is done.
exec_format::Contents with_code(LoweredProgram program, const ScheduleTable& schedules, Monitor& monitor,
                                const std::function<void(double)>& on_progress);

}  // namespace kiln
