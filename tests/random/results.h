// What a sample gives in the interpreter and in an executable.
#pragma once

#include "kiln/ir/module.h"
#include "kiln/runtime.hpp"

namespace kiln::random {

/// `count` of them from 0, unless KILN_FIRST_SEED and KILN_SEED_COUNT choose others, or more.
std::vector<uint64_t> seeds(uint64_t count);

/// The outputs, then the variables, which start from their initial values.
std::vector<Array> interpreted(const Module& module, const std::vector<Array>& inputs);
std::vector<Array> executed(runtime::Context& context, const Module& module,
                            const std::vector<Array>& inputs);

/// Throws an Error that starts with `where` unless they agree within the tolerance of their types.
void expect_close(const std::vector<Array>& expected, const std::vector<Array>& actual,
                  const std::string& where);

}  // namespace kiln::random
