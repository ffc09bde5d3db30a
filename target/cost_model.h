#pragma once

#include "kiln/support/default_size.h"
#include "kiln/target/schedule.h"
#include "kiln/target/targets.h"

namespace kiln {

/// What planning takes a symbol to be: its upper bound, or else `default_symbol_value`.
int64_t planned_value(Dim dim);

/// What tuning takes a symbol to be. A bound far above the default says little about most calls.
int64_t typical_value(Dim dim);

/// The tile that computes [rows, depth] times packed [depth, columns] in the fewest cycles, and leaves some
/// registers spare.
RegisterTile choose_register_tile(const Cpu& cpu, DType dtype, int64_t rows, int64_t depth, int64_t columns,
                                  int spare_registers = 0);

/// One launch of a kernel, on no CPU in particular.
struct Cost {
  Dim flops;
  Dim bytes;
  Dim cycles;
};
Cost estimate_cost(const KernelBody& body);
/// The arithmetic of an anchor or a pointwise node, before it is part of a kernel.
Dim unfused_cycles(const Node& node);
/// The same at typical sizes, where its weights come from memory and not from a cache.
double cycles_with_cold_weights(const KernelBody& body, int64_t weight_bytes);

/// What writing a byte of a tensor of this size and reading it again costs, beyond what it does in the
/// nearest caches.
double cycles_per_missed_byte(double tensor_bytes);

/// When a filter is transformed for Winograd's method.
enum class FilterKind : uint8_t {
  constant,  // by the compiler
  narrow,    // as the product reads it, so that the file keeps its few bytes
  variable,  // in each run, by a kernel of its own
};
/// A narrow filter is transformed again for each block of this many patches, whose sums stay in the cache.
inline constexpr int64_t winograd_block_patches = 54;

/// The output tile with which Winograd's method is fastest for a 3x3 convolution to
/// [batch, height, width, outputs]; nothing where the direct method is.
std::optional<Ints> choose_winograd_tile(const Shape& result, int64_t inputs, FilterKind filter,
                                         const Targets& targets);

/// Whether the exact form for bytes, which multiplies i16, is faster than the direct method on every target.
bool integer_winograd_pays(const Shape& result, int64_t inputs, const Targets& targets);

}  // namespace kiln
