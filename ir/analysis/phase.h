// Which part of a training step a node belongs to.
#pragma once

#include <string>
#include <string_view>

#include "kiln/ir/graph.h"

namespace kiln {

/// The phase is the end of a node's source name, as in "layer1.conv (backward)". Every pass and both file
/// formats therefore keep it, and errors and profiles show it. It guides choices and never changes a result.
enum class Phase : uint8_t { forward, backward, weight_update };

constexpr std::string_view suffix_of(Phase phase) {
  return phase == Phase::forward ? "" : phase == Phase::backward ? " (backward)" : " (weight update)";
}

inline Phase phase_of(std::string_view source) {
  for (const Phase phase : {Phase::backward, Phase::weight_update})
    if (source.ends_with(suffix_of(phase))) return phase;
  return Phase::forward;
}

inline Phase phase_of(const Node& node) { return phase_of(node.source()); }

/// The source name for what `source` gives rise to in a phase.
inline std::string in_phase(std::string_view source, Phase phase) {
  source.remove_suffix(suffix_of(phase_of(source)).size());
  return std::string(source).append(suffix_of(phase));
}

}  // namespace kiln
