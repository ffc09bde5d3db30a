// What Kiln's own programs get from the static loader beyond the public API. None of it is exported.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "kiln/runtime.hpp"
#include "kiln/runtime/execute/output_room.h"
#include "kiln/runtime/execute/step_time.h"
#include "kiln/runtime/load/load_options.h"

namespace kiln::fb {
struct Entry;
struct Executable;
}  // namespace kiln::fb

namespace kiln::runtime {

using loader::LoadOptions;
using loader::StageTime;
using loader::StepTime;

LoadOptions to_load_options(const Options& options);

/// Loads what `exec_format::write_bytes` made.
Executable load_owned(std::vector<std::byte> bytes, LoadOptions options = {});

/// Writes the .kiln file as it was loaded.
void save(const Executable& executable, const std::string& path);

const fb::Executable& description(const Executable& executable);

/// The selected entry point.
const fb::Entry& description(const Context& context);

/// The value of each expression of the selected entry point in its latest run.
std::span<const int64_t> expression_values(const Context& context);

/// How many threads the context may use.
int thread_count(const Context& context);

/// Runs once. An output of a late size that has no buffer of the caller's goes where `room` says.
void run_into(Context& context, loader::OutputRoom& room);

/// Runs once, and gives what each step of each stage took.
std::vector<StepTime> run_timed(Context& context);

/// A stream that records the first `count` turns of its stages.
Stream open_timed_stream(Context& context, const StreamOptions& options, size_t count);
std::vector<StageTime> stage_times(const Stream& stream);

}  // namespace kiln::runtime
