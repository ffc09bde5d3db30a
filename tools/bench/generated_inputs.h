#pragma once

#include <string_view>
#include <vector>

#include "kiln/tools/npy/array.h"
#include "kiln/tools/report/free_dimensions.h"

namespace kiln::tools {

/// Ends the message of a run that has failed on them.
constexpr std::string_view advice_on_generated_inputs =
    "; the inputs were made up, so choose their sizes with --dim, or give real ones with --inputs";

/// A lone number or a few, such as a speed or a temperature, for which only positive values make sense.
inline bool is_setting(std::span<const int64_t> shape) {
  return shape.empty() || (shape.size() == 1 && shape[0] <= 4);
}

/// Inputs to time an entry point with. Floats are seeded noise, which is faint since it may decide how long
/// an output is. A setting lies between 0.5 and 1.
/// Integers and booleans are 1, which is a valid index into nearly any table and leaves masks open.
std::vector<Array> generate_inputs(const fb::Entry& entry, const DimensionValues& dims);

/// Whether an input of i64 says where in a language model's cache a call works. Few numbers are valid there.
bool is_place_in_cache(std::string_view entry, std::string_view input);
/// Numbers for such an input that an empty cache accepts.
std::vector<int64_t> first_places(std::string_view input, size_t count);

}  // namespace kiln::tools
