#pragma once

#include "kiln/tools/bench/timing.h"
#include "kiln/tools/npy/array.h"
#include "kiln/tools/report/printing.h"

namespace kiln::tools {

/// Pushes the same element, and one of each streamed input, for as long as the queues take them. `stages`
/// gets each one's median time, the share of the time that it is busy, and its queue. With a `trace_file`, it
/// also draws those as a Chrome trace.
Measurement measure_stream(runtime::Context& context, const std::vector<Array>& inputs, double seconds,
                           Json& stages, const std::string& trace_file);

}  // namespace kiln::tools
