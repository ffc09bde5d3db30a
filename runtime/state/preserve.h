#pragma once

#include "kiln/runtime/memory/memory.h"
#include "kiln/runtime/state/journal.h"

namespace kiln::loader {

/// Gives the journal each run of bytes of the step's window.
void preserve(const fb::Preserve& step, const Memory& memory, Journal& journal);

}  // namespace kiln::loader
