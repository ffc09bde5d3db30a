// What `kiln inspect` knows of a file. Its text and its page are made from this, so they cannot disagree.
#pragma once

#include "kiln/exec_format/reader.h"
#include "kiln/tools/report/free_dimensions.h"
#include "kiln/tools/report/printing.h"

namespace kiln::tools {

/// The whole file, and one entry point at the given dimensions. An empty name means the first.
Json describe_executable(const exec_format::Reader& file, const std::string& entry,
                         const DimensionValues& dims);

/// The items of one of its lists, by the number that each has under `key`.
std::vector<Json> largest_first(std::vector<Json> items, const char* key);

size_t step_count(const Json& description);

/// A heading and a row for each stage of a pipeline.
std::vector<std::vector<std::string>> stage_rows(const Json& description);

/// From a description's "allocations". It ends with a zero.
std::vector<int64_t> live_bytes_by_step(const Json& allocations);

}  // namespace kiln::tools
