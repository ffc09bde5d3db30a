#pragma once

#include <functional>

#include "kiln/codegen/emit/memory.h"
#include "kiln/target/cpu.h"

namespace kiln::emit {

using Block = std::function<void()>;
using LoopBody = std::function<void(Expr index)>;

const Cpu& cpu();

/// A branch. If the condition is known now, only its side is emitted.
void when(Expr condition, const Block& then, const Block& otherwise = nullptr);
/// Returns `status` from the kernel, after running `report`.
void fail_when(Expr condition, int status, const Block& report);

void loop_while(const std::function<Expr()>& condition, const Block& body);
/// Runs `body` for begin, begin + step, ... below `end`.
void loop(Expr begin, Expr end, Expr step, const LoopBody& body);
inline void loop(Expr begin, Expr end, const LoopBody& body) { loop(begin, end, 1, body); }

/// Runs `body` with the position of each bit of an i64 that is set, the lowest first.
void for_each_set_bit(Expr bits, const LoopBody& body);

/// Covers [begin, end) with whole vectors, then one partial vector.
/// `remainder`, if known, is what is left of any range that it is given.
void vector_loop(Expr begin, Expr end, int lanes, const std::function<void(Expr first, const Lanes&)>& body,
                 std::optional<int64_t> remainder = std::nullopt);

}  // namespace kiln::emit
