// What the functions that choose each family's schedule have in common.
#pragma once

#include "kiln/ir/primitives/windows.h"
#include "kiln/target/schedule.h"

namespace kiln {

/// Each anchor specialises this in its family's file, or Kiln does not link.
template <Anchor P>
KernelSchedule schedule_anchor(const P& anchor, const KernelBody& body, const Cpu& cpu);

/// The two families that have no anchor.
KernelSchedule schedule_map(const KernelBody& body, const Cpu& cpu);
KernelSchedule schedule_scatter(const KernelBody& body, const Cpu& cpu);

/// For a `conv` too, if each of its channels is a group.
KernelSchedule schedule_window(const Window& window, const KernelBody& body, const Cpu& cpu);

KernelSchedule schedule_staged_product(const KernelBody& body, const ProductSizes& sizes, const Cpu& cpu);

/// For the rows that a kernel makes at a time, if it then rounds them.
Dim rounding_scratch(const KernelBody& body, int64_t rows);

/// The passes pack a product's operands to match, and no other anchor's. GraphIr that was written by hand may
/// not.
[[noreturn]] void refuse_packing(const Node& anchor);
void expect_unpacked_operands(const Node& anchor);

/// Steps of a product's depth in one trip of its loop, which makes the loop's own instructions cost little.
inline constexpr int usual_unroll = 4;

/// Splits `count` into the fewest blocks of at most `most`, all about equal.
struct Blocks {
  Blocks(Dim count, int64_t most)
      : number(ceil_div(count, std::max<int64_t>(most, 1))), size(ceil_div(count, max(number, 1))) {}
  Dim number, size;
};

}  // namespace kiln
