#include "kiln/compiler/budget/upper_bounds.h"

#include <algorithm>

#include "kiln/ir/shape/largest_value.h"
#include "kiln/support/dimension_names.h"

namespace kiln {
namespace {

/// Larger sizes are of no use to anyone, and their sums could overflow.
constexpr int64_t largest_size = int64_t{1} << 50;

}  // namespace

std::optional<int64_t> bound_of(Dim bytes, const LateSizes& late) {
  const std::optional<Dim> bound = late.upper_bound(bytes);
  if (!bound || bound->bounds().max > largest_size) return std::nullopt;
  return std::max<int64_t>(largest_value(*bound), 0);
}

int64_t at_bound(Dim bytes, std::string_view holder) {
  if (const auto bound = bound_of(bytes, {})) return *bound;
  Shape symbols;
  bytes.collect_symbols(symbols);
  std::string names, options;
  for (const Dim symbol : symbols) {
    if (symbol.bounds().max != unbounded) continue;
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", *symbol.symbol_name());
    options += fmt::format(" --dim {}={}:MAX", declared_name(*symbol.symbol_name()),
                           std::max<int64_t>(symbol.bounds().min, 1));
  }
  if (names.empty())
    throw NoBound(fmt::format(
        "a memory budget needs a useful bound on every size, and {} bytes has none; give --dim NAME=MIN:MAX",
        bytes));
  throw NoBound(fmt::format(
      "a memory budget needs an upper bound on {}, because {} grows with it and is not sliced; give{}", names,
      holder, options));
}

int64_t at_bound(Dim bytes, const LateSizes& late, const std::string& source) {
  const std::optional<Dim> bound = late.upper_bound(bytes);
  if (!bound)
    throw NoBound(fmt::format(
        "{}: a memory budget needs a bound on every size, but here one depends on data and has none",
        source));
  return at_bound(*bound);
}

}  // namespace kiln
