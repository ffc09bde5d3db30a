// x86 CPUs without dot products multiply bytes fastest into 16-bit sums. A kernel splits each step whose
// weights could saturate those, which pays only if such steps are few.

#include "kiln/ir/primitives/packing.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/weights/passes.h"
#include "kiln/target/targets.h"

namespace kiln {
namespace {

// Measured on Zen 3: a split pair costs as much again, and widening all weights a third more than a pair.
// Quads save a seventh, and a split one costs three and a half pairs.
constexpr double most_split_pairs = 0.35, most_split_quads = 0.06;
/// A sample of this many vectors tells those shares well enough.
constexpr int64_t sampled_vectors = 4096;

/// The share of vectors in which `run` consecutive words of some column could saturate.
double share_that_splits(std::span<const std::byte> panels, int64_t run) {
  constexpr int64_t row_bytes = 4 * panel_width, vector_bytes = 4 * nominal_lanes;
  const int64_t vectors = std::ssize(panels) / (run * row_bytes) * (row_bytes / vector_bytes);
  int64_t seen = 0, split = 0;
  for (int64_t vector = 0; vector < vectors; vector += vectors / sampled_vectors | 1, ++seen) {
    const int64_t first =
        vector * vector_bytes / row_bytes * run * row_bytes + vector * vector_bytes % row_bytes;
    bool splits = false;
    for (int64_t pair = first; pair < first + vector_bytes; pair += 2) {
      int total = 0, magnitude = 0;
      for (int64_t i = 0; i < 2 * run; ++i) {
        const auto weight = std::to_integer<int8_t>(panels[pair + i / 2 * row_bytes + i % 2]);
        total += weight;
        magnitude += std::abs(weight);
      }
      splits |= magnitude + std::abs(total) > 2 * (INT16_MAX / UINT8_MAX);
    }
    split += splits;
  }
  return seen == 0 ? 1 : static_cast<double>(split) / static_cast<double>(seen);
}

}  // namespace

bool find_narrow_sums(Graph& graph) {
  return rewrite(graph, [](const Builder& build, const Node& node) -> Value* {
    const auto* given = node.as<Unpack>();
    const auto* panels =
        given && given->in_words ? before_broadcast(node.operand(0))->made_by<Constant>() : nullptr;
    if (!panels || node.operand(0)->dtype() != DType::i8 || given->pairs_fit) return nullptr;
    const Array words = panels->value.array();
    Unpack noted = *given;
    noted.pairs_fit = share_that_splits(words.bytes(), 1) <= most_split_pairs;
    noted.quads_fit = share_that_splits(words.bytes(), 2) <= most_split_quads;
    return noted.pairs_fit ? build.add_unfolded(noted, node.operands()) : nullptr;
  });
}

}  // namespace kiln
