#include "kiln/ir/shape/largest_value.h"

#include <algorithm>

#include "kiln/ir/shape/dim_walk.h"

namespace kiln {
namespace {

constexpr int64_t most_cases = 16;

struct Quotient {
  int64_t dividend;
  Dim symbol;
};

std::optional<Quotient> find_quotient(Dim dim) {
  std::optional<Quotient> found;
  std::unordered_set<const Atom*> seen;
  for_each_atom(
      dim, [&](const Atom* atom) { return seen.contains(atom); },
      [&](const Atom* atom) {
        seen.insert(atom);
        if (atom->symbol || atom->op != DimOp::floor_divide || !atom->left.is_constant()) return;
        std::vector<Dim> symbols;
        atom->right.collect_symbols(symbols);
        if (symbols.size() == 1) found = {atom->left.constant(), symbols[0]};
      });
  return found;
}

int64_t largest_by_cases(Dim dim) {
  const auto quotient = find_quotient(dim);
  if (!quotient) return dim.bounds().max;
  const std::string name = *quotient->symbol.symbol_name();
  auto [least, most] = quotient->symbol.bounds();
  int64_t largest = -unbounded;
  for (int64_t next = 2; most >= least; ++next) {
    const int64_t lowest = next > most_cases ? least : std::max(quotient->dividend / next + 1, least);
    if (lowest > most) continue;
    largest = std::max(largest, dim.substitute({{name, Dim::symbol(name, {lowest, most})}}).bounds().max);
    most = lowest - 1;
  }
  return largest;
}

}  // namespace

int64_t largest_value(Dim dim) {
  if (dim.is_constant()) return dim.constant();
  // A search measures the same few sizes again and again.
  constexpr size_t most_remembered = 1 << 14;
  thread_local std::unordered_map<Dim, int64_t> answers;
  if (const auto known = answers.find(dim); known != answers.end()) return known->second;
  if (answers.size() == most_remembered) answers.clear();
  const int64_t largest = largest_by_cases(dim);
  return answers[dim] = largest;
}

}  // namespace kiln
