#pragma once

#include <string>
#include <string_view>

#include "kiln/server/base/memory_limit.h"

namespace kiln::server {

enum class Coding { identity, zlib_or_gzip, brotli };

/// Stops, and throws a Refusal, as soon as the result passes `most_bytes` or the memory that is left.
std::string decompress(std::string_view data, Coding coding, size_t most_bytes, Claim& memory);

/// Throws a Refusal if a request of this size is too large.
void expect_request_within(size_t most_bytes, size_t bytes);

}  // namespace kiln::server
