// The memory that the loader takes for the program itself: its steps, checksums and code.
#pragma once

#include "kiln/exec_format/writer.h"
#include "kiln/target/schedule_table.h"

namespace kiln {

/// The part of a thread's stack that the loader and the kernels touch.
inline constexpr int64_t stack_bytes = 32 << 10;
/// What the loader keeps for a step that it has decoded.
inline constexpr int64_t bytes_per_decoded_step = 320;

/// A footprint's `program`, once there is code.
int64_t program_bytes(exec_format::Contents& contents, const ScheduleTable& schedules);

}  // namespace kiln
