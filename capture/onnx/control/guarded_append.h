// A branch's results are copies, so `if wanted: items.append(x)` in a loop would take quadratic time. A loop
// changes what it carries in place, and one of at most one trip does what such a branch does.
#pragma once

#include "kiln/capture/onnx/scope.h"

namespace kiln::onnx {

/// The results of an If that runs `active` where `condition` holds, in these forms. Nothing unless `idle`
/// only passes values on, and a sequence of free length is among them.
std::optional<Data> as_guarded_append(Scope& scope, const Tensor& condition, const GraphProto& active,
                                      const GraphProto& idle, const Forms& forms);

}  // namespace kiln::onnx
