// JSON has no NaN and no infinities. Triton and its clients write them as the bare words NaN, Infinity and
// -Infinity, which the JSON library neither reads nor writes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace server {

/// The text with quotes around each such word, or nothing if it has none.
std::optional<std::string> quote_non_finite(std::string_view text);

/// The number that such a word stands for. Like Triton, this also takes Inf, -Inf and -NaN.
std::optional<double> non_finite_value(std::string_view word);

std::string_view non_finite_word(double value);

}  // namespace server
