// Passes are tested as text. An input whose name starts with `w` is frozen to seeded weights.
#pragma once

#include <gmock/gmock.h>

#include "kiln/ir/module.h"
#include "kiln/passes/passes.h"

namespace kiln {

using PassFunction = bool (*)(Graph&);

Module with_weights(const std::string& text);

/// Each interpreter runs several times, which shows what it has written to its variables.
void expect_same_results(const Module& before, const Module& after);

/// Applies the pass, and expects the same results from the interpreter and no change from a second go.
Module rewritten(PassFunction pass, const std::string& text);

/// Dead nodes, names and the order of independent nodes do not count.
void expect_rewrite(PassFunction pass, const std::string& before, const std::string& after);
void expect_no_rewrite(PassFunction pass, const std::string& text);

/// Runs the whole pipeline, and expects the same results from the interpreter.
Module optimized(const std::string& text);

/// The names of the graph's primitives in order, apart from constants.
std::string outline(const Graph& graph);
inline std::string outline(const Module& module) { return outline(module.entries[0].graph); }

/// Lines that define `%name` as `value` repeated over `type`.
std::string number(std::string_view name, std::string_view type, std::string_view value);

}  // namespace kiln
