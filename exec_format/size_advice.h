// What an entry point's checks ask of its free dimensions, in a user's terms. The expressions of a real
// network are beyond reading and beyond solving, so this tries values.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kiln/schema/executable_generated.h"

namespace kiln::exec_format {

/// Whether a check's own text is plain enough to show.
bool is_readable(const fb::Check& check);

/// The free dimensions that a check depends on, ascending.
std::vector<uint32_t> symbols_in(const fb::Entry& entry, const fb::Check& check);

struct SizeAdvice {
  uint32_t symbol;
  std::string rule;        // such as "must be a multiple of 32"
  bool is_general = true;  // or else it only names a size nearby
};

/// How to mend `symbols`, at which one of the entry's checks fails. The rule always suffices, though a few
/// other values may work too.
std::optional<SizeAdvice> advise(const fb::Entry& entry, const fb::Check& failed,
                                 std::span<const int64_t> symbols);

}  // namespace kiln::exec_format
