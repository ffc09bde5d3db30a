// For the compiler. The loader does not link fmt, and throws Error itself.
#pragma once

#include <fmt/core.h>

#include "kiln/support/error.h"

namespace kiln {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// An operation that no framework could carry out on such operands, as opposed to one that Kiln lacks.
class __attribute__((visibility("default"))) Misfit : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void misfit(fmt::format_string<Args...> message, Args&&... args) {
  throw Misfit(fmt::format(message, std::forward<Args>(args)...));
}

/// Throws an error of the same kind, whose message starts with `place` unless that is empty.
[[noreturn]] inline void rethrow_at(const std::string& place, const Error& error) {
  const std::string message = place.empty() ? error.what() : place + ": " + error.what();
  if (dynamic_cast<const Misfit*>(&error)) throw Misfit(message);
  throw Error(message);
}

/// Makes a type that has `to_string` printable: `template <> struct fmt::formatter<T> : FormatByToString {}`.
struct FormatByToString {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    // format_to would instantiate all of fmt in every source, at a second each.
    auto out = context.out();
    for (const char letter : to_string(value)) *out++ = letter;
    return out;
  }
};

}  // namespace kiln
