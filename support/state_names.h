// The names of what Kiln keeps in a context for itself. None of it is the model's state.
#pragma once

#include <string_view>

namespace kiln {

/// The u64 scalar that counts the draws of random operators.
inline constexpr std::string_view random_counter_name = "random_draws";

/// Whether a remote buffer only holds what a run has spilled or stashed, and means nothing to the next.
constexpr bool is_spill_buffer(std::string_view name) {
  return name.starts_with('#') || name.starts_with("spill#");
}

}  // namespace kiln
