// The integers of a verified entry point, which follow from the dimensions of a call.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kiln/schema/executable_generated.h"
#include "kiln/support/dtype.h"

namespace kiln::exec_format {

/// Fills `values` with the value of each of the entry's expressions. Overflow is an Error.
/// Late symbols that `symbols` leaves out count as 0.
void evaluate(const fb::Entry& entry, std::span<const int64_t> symbols, std::span<int64_t> values);
std::vector<int64_t> evaluate(const fb::Entry& entry, std::span<const int64_t> symbols);

/// The same for as many of the first expressions as there are `values`. False on overflow.
bool try_to_evaluate(const fb::Entry& entry, std::span<const int64_t> symbols, std::span<int64_t> values);

inline bool holds(const fb::Check& check, std::span<const int64_t> values) {
  const int64_t left = values[check.left()], right = values[check.right()];
  return check.relation() == fb::Relation::Equal ? left == right : left <= right;
}

/// Evaluates just these expressions, which are ascending.
void reevaluate(const fb::Entry& entry, std::span<const uint32_t> expressions,
                std::span<const int64_t> symbols, std::span<int64_t> values);

/// For each expression, the number of the last symbol that it depends on, or -1.
std::vector<int64_t> last_symbols(const fb::Entry& entry);

/// The expression's value, if it is a plain number.
std::optional<int64_t> as_constant(const fb::Entry& entry, uint32_t expression);

struct InputAxis {
  uint32_t input;
  uint32_t axis;
};

/// The axis that a symbol takes its value from. In a verified file every symbol has one.
std::optional<InputAxis> defining_axis(const fb::Entry& entry, uint32_t symbol);

/// The size of what one replica keeps of a variable; nothing if it is impossible.
std::optional<int64_t> stored_bytes(const fb::Executable& executable, const fb::Variable& variable);

}  // namespace kiln::exec_format
