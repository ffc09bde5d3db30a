#pragma once

#include <functional>

#include "kiln/codegen/emit/memory.h"

namespace kiln::emit {

using Block = std::function<void()>;
using LoopBody = std::function<void(Expr index)>;

/// A branch. If the condition is known now, only its side is emitted.
void when(Expr condition, const Block& then, const Block& otherwise = nullptr);
/// What `compute` gives where the condition holds, and otherwise `fallback`, without running it.
Expr computed_if(Expr condition, const std::function<Expr()>& compute, Expr fallback);

void loop_while(const std::function<Expr()>& condition, const Block& body);
/// Runs `body` for begin, begin + step, ... below `end`.
void loop(Expr begin, Expr end, Expr step, const LoopBody& body);
inline void loop(Expr begin, Expr end, const LoopBody& body) { loop(begin, end, 1, body); }

/// Covers [begin, end) with whole vectors, then one partial vector.
/// `remainder`, if known, is what is left of any range that it is given.
void vector_loop(Expr begin, Expr end, int lanes, const std::function<void(Expr first, const Lanes&)>& body,
                 std::optional<int64_t> remainder = std::nullopt);

}  // namespace kiln::emit
