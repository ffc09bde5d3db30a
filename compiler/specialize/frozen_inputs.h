// Which of a model's inputs have become constants, and which must stay inputs.
#pragma once

#include <set>

#include "kiln/ir/module.h"

namespace kiln {

/// Records in `entry` that `value` has taken the place of an input.
void note_frozen(Entry& entry, const std::string& input, const Array& value);

/// Throws unless each name is that of an input of some entry point.
void expect_kept(const Module& module, const std::set<std::string>& inputs);

}  // namespace kiln
