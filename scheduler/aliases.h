#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// How a node's result can share memory with one of its operands.
enum class Alias : uint8_t {
  none,
  read_only,   // the result is a view of it
  read_write,  // the result may overwrite it, once its other readers have run
  resized,     // the same, for a loop that changes its size, and so only in memory that can grow
};

constexpr bool may_overwrite(Alias alias) { return alias == Alias::read_write || alias == Alias::resized; }

Alias alias_kind(const Node& node, size_t operand, size_t result = 0);

/// Whether the op's result is its operand's memory, as it stands.
bool is_alias(const Op& op);
/// The value whose memory this one is a view of; itself if it is no view.
const Value* viewed_value(const Value* value);

/// Whether any of the node's effects may concern the variable.
bool touches_variable(const Node& node, const std::string& variable);
/// Whether the node spoils a value that is read where the variable lies.
bool changes_variable(const Node& node, const std::string& variable);

}  // namespace kiln
