#pragma once

#include <string>
#include <string_view>

namespace kiln {

/// `text` in double quotes, with \" for a quote, \\ for a backslash and \xHH for a control character.
std::string quote(std::string_view text);
std::string quote_unless_identifier(std::string_view text);

}  // namespace kiln
