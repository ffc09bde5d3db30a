// Control flow that stays in the executable. A body is recorded by calling it, and may use any tensor,
// size or variable from around it. Tensors and sizes that it makes may leave it only as its results.
#pragma once

#include <functional>

#include "kiln/capture/tensor.h"

namespace kiln::ops {

using Function = std::function<Tensors(const Tensors& arguments)>;
using IndexedFunction = std::function<Tensors(Dim index, const Tensors& carried)>;
using Predicate = std::function<Tensor(const Tensors& carried)>;
using Branch = std::function<Tensors()>;

/// Calls that record the same body share its steps and its code. Weights that differ between them must
/// therefore be arguments; constant ones are still packed at compile time.
/// The code of the calls that name an `overlay` stays in the file: see `remote_code_load`.
Tensors call(const Function& body, const Tensors& arguments, const std::string& overlay = {}, CallSite = {});

/// Runs one branch, chosen by a tensor of one element. Their results agree in element type and rank; a
/// size on which they differ becomes a new symbol. If the condition is known, only its branch is recorded.
Tensors conditional(const Operand& condition, const Branch& if_true, const Branch& if_false);

/// Applies the body `count` times to the carried values, which are updated in place where they can be.
/// They keep their element types and ranks. If a size changes, the body is recorded again with a symbol
/// in its place.
Tensors repeat(Dim count, const IndexedFunction& body, const Tensors& initial, CallSite = {});
/// The same, with the promise that no iteration reads what another writes to a variable. If each iteration
/// only fills its own row of the carried values, they run side by side, and their products share one pass
/// over the weights.
Tensors repeat_in_parallel(Dim count, const IndexedFunction& body, const Tensors& initial, CallSite = {});
/// `repeat` for as long as `condition` holds, which is asked before each iteration.
Tensors while_loop(const Predicate& condition, const Function& body, const Tensors& initial, CallSite = {});

/// Loops over the first axis of `sequences`. The body takes the carried values and then one slice of each
/// sequence, and gives the carried values and then any others, which come out stacked.
Tensors scan(const Function& body, const Tensors& initial, const Tensors& sequences, CallSite = {});

/// `repeat` for a body that gives further values after the carried ones, which come out stacked.
Tensors repeat_stacking(Dim count, const IndexedFunction& body, const Tensors& initial, CallSite = {});
/// The same for a loop that goes on while the first carried value is true.
Tensors while_stacking(const Function& body, const Tensors& initial, CallSite = {});

}  // namespace kiln::ops
