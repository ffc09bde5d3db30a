#include "kiln/compiler/calibration/reference.h"

#include <algorithm>

namespace kiln {

Reference::Reference(const Module& module, const Laboratory& laboratory, const runtime::Executable& exact)
    : module_(module), laboratory_(laboratory), samples_(laboratory.samples()) {
  laboratory.run(exact, samples_,
                 [&](const Sample* sample, Outputs outputs) { expected_[sample] = std::move(outputs); });
}

Reference Reference::thinned_to(int64_t count) const {
  const bool has_state = !module_.variables.empty();
  Samples wanted;
  for (size_t entry = 0; entry < module_.entries.size(); ++entry) {
    Samples own = samples_;
    std::erase_if(
        own, [&](const Sample* sample) { return sample->entry != entry || laboratory_.is_held_out(sample); });
    const int64_t taken = std::min(count, std::ssize(own));
    for (int64_t i = 0; i < taken; ++i) wanted.push_back(own[has_state ? i : i * std::ssize(own) / taken]);
  }
  // The samples lie in one list, so their addresses are in order.
  const Sample* last = std::ranges::max(wanted);
  Reference fewer = *this;
  std::erase_if(fewer.samples_, [&](const Sample* sample) {
    return has_state ? sample > last : std::ranges::count(wanted, sample) == 0;
  });
  return fewer;
}

Reference::Parts Reference::errors_of(const runtime::Executable& executable,
                                      const std::optional<Array>& last_variable) const {
  Parts parts;
  const auto compare = [&](const Sample* sample, const Outputs& outputs) {
    const Entry& entry = module_.entries[sample->entry];
    const std::string prefix = module_.entries.size() > 1 ? entry.name + ": " : "";
    Errors& errors = laboratory_.is_held_out(sample) ? parts.held_out : parts.seen;
    for (size_t i = 0; i < outputs.size(); ++i)
      errors.add(prefix + entry.output_names[i], expected_.at(sample)[i], outputs[i]);
  };
  try {
    laboratory_.run(executable, samples_, compare, last_variable);
  } catch (const Error&) {
    // Rounding can take an index or a size out of its range.
    parts.seen.add_failure();
  }
  return parts;
}

}  // namespace kiln
