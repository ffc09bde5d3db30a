// Reading the JSON of an archive.
#pragma once

#include <nlohmann/json.hpp>

#include "kiln/support/fail.h"

namespace kiln::torch {

using Json = nlohmann::json;

/// A union is an object with one member.
inline std::pair<std::string, const Json&> alternative(const Json& tagged) {
  if (!tagged.is_object() || tagged.size() != 1) fail("the archive's JSON is malformed: expected a union");
  return {tagged.begin().key(), tagged.begin().value()};
}

inline bool is_int64(const Json& number) {
  return number.is_number_unsigned() ? number.get<uint64_t>() <= INT64_MAX : number.is_number_integer();
}

/// The library would convert a number of any kind, whether or not it fits.
inline int64_t read_integer(const Json& number) {
  if (!is_int64(number)) fail("the archive has something else where a 64-bit integer belongs");
  return number;
}

}  // namespace kiln::torch
