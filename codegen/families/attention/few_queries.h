#pragma once

#include "kiln/codegen/families/kernel.h"

namespace kiln::emit {

/// Emits the attention of one batch, for a few queries.
void attend_few_queries(const Kernel& kernel, const FewQueriesSchedule& schedule, Expr batch);

}  // namespace kiln::emit
