#include "kiln/capture/import_errors.h"

#include "kiln/support/fail.h"

namespace kiln {

void UnsupportedOperators::add(const std::string& name, const std::string& node) {
  Uses& uses = uses_[name];
  if (uses.count++ == 0) uses.first_node = node;
}

std::string UnsupportedOperators::text() const {
  return comma_separated(uses_, [](const auto& named) {
    const auto& [name, uses] = named;
    return uses.count == 1 ? fmt::format("{} (1 node, '{}')", name, uses.first_node)
                           : fmt::format("{} ({} nodes, such as '{}')", name, uses.count, uses.first_node);
  });
}

}  // namespace kiln
