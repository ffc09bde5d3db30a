#pragma once

#include <optional>
#include <vector>

#include "kiln/runtime/state/storage.h"
#include "kiln/schema/executable_generated.h"

namespace kiln::loader {

/// What the steps of an entry point, or of one stage, do to variables and to the program's remote buffers.
struct StateUse {
  StateUse(const fb::Executable& executable, const fb::Entry& entry);

  std::vector<uint32_t> used_variables;
  std::vector<uint32_t> written_variables;  ///< Without the random counter.
  bool writes = false;
  /// Whether it writes anything but the random counter.
  bool writes_model_state = false;
  std::optional<uint32_t> commit_step;
  /// What must be kept whole before the first step, because no step keeps it.
  std::vector<Storage> kept_at_start;
};

/// The variable that counts random draws, if there is one.
std::optional<uint32_t> find_random_counter(const fb::Executable& executable);

}  // namespace kiln::loader
