#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kiln/schema/executable_generated.h"

namespace kiln::exec_format {

/// Takes the next bytes of a segment.
using Append = std::function<void(std::span<const std::byte>)>;

/// A segment whose bytes are made only while they are written, so that weights need not fit in memory.
struct SegmentSource {
  uint64_t bytes = 0;
  std::function<void(const Append&)> produce;
  bool is_remote = false;
};

/// An executable before it is written. `description.segments` is filled in from `segments`.
struct Contents {
  fb::ExecutableT description;
  std::vector<SegmentSource> segments;
  bool compress = false;
  /// Those of `description.gpu_program`, if there is one.
  std::vector<SegmentSource> gpu_segments;
};

/// Writes beside `path` and then renames, so a failure or an interruption leaves an earlier file as it was.
void write_file(Contents contents, const std::string& path);

std::vector<std::byte> write_bytes(Contents contents);

/// How much of the file will come before its segments.
uint64_t head_bytes(Contents& contents);

}  // namespace kiln::exec_format
