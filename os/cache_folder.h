// Where Kiln keeps what it can make again. That is code, so no other user may be able to write it.
#pragma once

#include <string>

#include "kiln/os/open_file.h"

namespace kiln {

/// The folder that KILN_CACHE names, or else `kiln/KIND` among the user's caches. Empty if caching is off.
std::string cache_folder(const char* kind);

/// Makes the folder if it is missing. False unless it is this user's alone, and writable.
bool prepare_private_folder(const std::string& folder);

bool is_users_alone(const OpenFile& file);

}  // namespace kiln
