#pragma once

#include "kiln/codegen/families/kernel.h"

namespace kiln::emit {

/// Emits the attention of one batch, for a few queries.
void attend_few_queries(const Kernel& kernel, const FewQueriesSchedule& schedule, Expr batch);

/// Asks for the stored row of some keys or values.
void prefetch_row(const Kernel& kernel, const Value* keys_or_values, const Position& at);

}  // namespace kiln::emit
