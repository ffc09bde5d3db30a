// Driving an entry point as a stream, with a thread for each of its queues.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kiln/tools/npy/array.h"

namespace kiln::tools {

inline bool has_feeds(const runtime::Entry& entry) {
  return !entry.streamed_inputs().empty() || !entry.streamed_outputs().empty();
}

/// Runs the pushers and then closes the stream, beside the poppers. The first failure cancels it, and is
/// thrown.
void drive(runtime::Stream& stream, const std::vector<std::function<void()>>& pushers,
           const std::vector<std::function<void()>>& poppers);

/// `inputs` are as `read_inputs` gives them. The first axis of a streamed input counts its elements, and if
/// they are `stacked` so does that of the others. The outputs come in the same way, with their names.
std::vector<std::pair<std::string, Array>> run_as_stream(runtime::Context& context,
                                                         const std::vector<Array>& inputs, bool are_stacked);

}  // namespace kiln::tools
