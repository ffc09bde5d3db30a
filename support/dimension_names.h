// Axes to which a model gives one name, but which its graph does not tie, are separate dimensions: "batch",
// "batch~2" and so on. Whatever a user says about the name holds for all of them.
#pragma once

#include <string>
#include <string_view>

namespace kiln {

/// The first is number 1, and has the name itself.
inline std::string namesake(const std::string& name, size_t number) {
  return number == 1 ? name : name + '~' + std::to_string(number);
}

/// The name that the model gives a dimension.
constexpr std::string_view declared_name(std::string_view name) {
  const size_t mark = name.find_last_not_of("0123456789");
  return mark != std::string_view::npos && mark + 1 < name.size() && name[mark] == '~' ? name.substr(0, mark)
                                                                                       : name;
}

}  // namespace kiln
