#include "kiln/server/calls/parameters.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "kiln/server/base/refusal.h"

namespace kiln::server {
namespace {

[[noreturn]] void refuse_type(const char* key, const char* expected) {
  throw Refusal(fmt::format("expected '{}', as {}", key, expected));
}

}  // namespace

Parameters::Parameters(json values) : values_(std::move(values)) { expect_supported(values_); }

void Parameters::expect_supported(const json& values) {
  for (const char* unsupported : {"classification", "priority", "shared_memory_region"})
    if (values.contains(unsupported))
      throw Refusal(fmt::format("the parameter '{}' is not supported", unsupported));
}

const json* Parameters::find(const char* key) const {
  const auto found = values_.find(key);
  return found == values_.end() || found->is_null() ? nullptr : &*found;
}

bool Parameters::flag(const char* key, bool otherwise) const {
  const json* value = find(key);
  if (value && !value->is_boolean()) refuse_type(key, "true or false");
  return value ? value->get<bool>() : otherwise;
}

std::optional<uint64_t> Parameters::count(const char* key) const {
  const json* value = find(key);
  if (value && !value->is_number_unsigned()) refuse_type(key, "an unsigned integer");
  return value ? std::optional(value->get<uint64_t>()) : std::nullopt;
}

std::optional<double> Parameters::number(const char* key) const {
  const json* value = find(key);
  if (value && !value->is_number()) refuse_type(key, "a number");
  return value ? std::optional(value->get<double>()) : std::nullopt;
}

void Parameters::expect_only(std::initializer_list<std::string_view> known) const {
  for (const auto& item : values_.items())
    if (std::ranges::count(known, item.key()) == 0)
      throw Refusal(fmt::format("the parameter '{}' is not supported; this call takes {}{}", item.key(),
                                known.size() == 0 ? "none" : "", fmt::join(known, ", ")));
}

}  // namespace kiln::server
