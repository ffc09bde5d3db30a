// The passes that find attention, and bring it into the form in which its kernel does least.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// Finds what an exporter has written out as small ops.
bool recognize_attention(Graph& graph);
/// Turns a bias that only hides the keys outside a band into causality and a window.
bool recognize_masks(Graph& graph);
/// Has the heads of a group share their keys rather than copy them. A lone query is cut down to the keys that
/// it sees, and its group then becomes several queries of one head.
bool group_heads(Graph& graph);
/// Has attention widen keys and values of halves or blocks as it reads them.
bool keep_keys_narrow(Graph& graph);

}  // namespace kiln
