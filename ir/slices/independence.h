#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// The free dimension along which whole calls are independent: each position of it in the outputs follows
/// from the same position in the inputs, and from the inputs that lack it, in a way that is the same for
/// every position and every size. So calls can be joined along it, or split. Of several, it is one that is
/// named as a batch, or else the first.
std::optional<Dim> independent_dimension(const Graph& entry);

}  // namespace kiln
