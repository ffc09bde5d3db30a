#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "kiln/server/base/json.h"

namespace kiln::server {

/// The protocol's `parameters` of a request or a tensor. Asking for one that has another type throws a
/// Refusal.
class Parameters {
 public:
  Parameters() = default;
  /// Takes an object. Both throw a Refusal for those of Triton's that would change what a request means, and
  /// that Kiln lacks.
  explicit Parameters(json values);
  static void expect_supported(const json& values);

  /// Null if it is not given.
  const json* find(const char* key) const;
  bool flag(const char* key, bool otherwise = false) const;
  std::optional<uint64_t> count(const char* key) const;
  std::optional<double> number(const char* key) const;

  /// Throws a Refusal if there is another.
  void expect_only(std::initializer_list<std::string_view> known) const;

 private:
  json values_ = json::object();
};

}  // namespace kiln::server
