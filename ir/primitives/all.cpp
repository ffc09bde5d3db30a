#include "kiln/ir/primitives/all.h"

#include <algorithm>

namespace kiln {
namespace {

template <class Wanted, Primitive... Ps>
constexpr size_t position_among(PrimitiveList<Ps...> /*list*/) {
  constexpr std::array is_wanted{std::same_as<Wanted, Ps>...};
  return std::ranges::find(is_wanted, true) - is_wanted.begin();
}

template <Primitive... Ps>
std::vector<Op> one_of_each(PrimitiveList<Ps...> /*list*/) {
  return {Ps{}...};
}

template <Primitive... Ps>
constexpr auto position_functions(PrimitiveList<Ps...> /*list*/) {
  return std::array{&position_in_list<Ps>...};
}

/// Other files link to these, so none may be inlined away.
[[gnu::used]] constexpr auto kept_position_functions = position_functions(AllPrimitives{});

}  // namespace

template <class P>
size_t position_in_list() {
  return position_among<P>(AllPrimitives{});
}

const std::vector<Op>& all_primitives() {
  static const std::vector<Op> primitives = [] {
    std::vector<Op> all = one_of_each(AllPrimitives{});
    std::erase_if(all, [](const Op& op) { return op.as<Elementwise>(); });
    for (int fn = 0; fn < fn_count; ++fn) all.emplace_back(Elementwise{static_cast<Fn>(fn)});
    return all;
  }();
  return primitives;
}

std::optional<Op> find_primitive(std::string_view name) {
  const auto found = std::ranges::find(all_primitives(), name, &Op::name);
  return found == all_primitives().end() ? std::nullopt : std::optional(*found);
}

}  // namespace kiln
