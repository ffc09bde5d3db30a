// A model that was traced for free sizes may do something else where one of them is 0 or 1. A trace for that
// size then joins the general one. Each module here has one entry point.
#pragma once

#include "kiln/ir/module.h"

namespace kiln {

/// Whether two traces with the same inputs provably give the same results and leave the same variables.
bool provably_agree(const Module& first, const Module& second);

/// A module that runs `special` where a free dimension has this size, and `general` elsewhere. Equal weights
/// are stored once. Throws an Error if the two differ in the names, element types or ranks of their outputs.
Module with_size_case(const Module& general, const std::string& dimension, int64_t size,
                      const Module& special);

/// A module that refuses one size of a free dimension, for this reason.
Module without_size(const Module& general, const std::string& dimension, int64_t size,
                    const std::string& reason);

}  // namespace kiln
