#include "kiln/compiler/specialize/frozen_inputs.h"

#include <algorithm>

#include "kiln/exec_format/fingerprint.h"

namespace kiln {

void note_frozen(Entry& entry, const std::string& input, const Array& value) {
  entry.frozen_inputs.push_back(
      {input, exec_format::fingerprint(value.dtype(), value.shape(), value.bytes())});
}

void expect_kept(const Module& module, const std::set<std::string>& inputs) {
  for (const std::string& name : inputs) {
    const auto takes = [&](const Entry& entry) { return std::ranges::count(entry.input_names, name) > 0; };
    const auto has_frozen = [&](const Entry& entry) {
      return std::ranges::count(entry.frozen_inputs, name, &FrozenInput::name) > 0;
    };
    if (std::ranges::any_of(module.entries, takes)) continue;
    if (std::ranges::any_of(module.entries, has_frozen))
      fail("input '{}' is frozen, so it cannot be kept", name);
    fail("the model has no input '{}' to keep", name);
  }
}

}  // namespace kiln
