#include "kiln/ir/shape/dim_walk.h"

#include <algorithm>

#include "kiln/ir/shape/polynomial.h"

namespace kiln {
namespace {

/// Most sizes have nothing but symbols as their atoms, and need no record of what has been seen.
bool is_flat(Dim dim) {
  return std::ranges::all_of(dim.terms(), [](const Term& term) { return term.factors.back()->depth == 0; });
}

}  // namespace

void for_each_atom(Dim dim, const std::function<bool(const Atom*)>& is_done,
                   const std::function<void(const Atom*)>& visit) {
  struct Pending {
    const Atom* atom;
    bool has_its_parts;
  };
  std::vector<Pending> stack;
  const auto push_atoms_of = [&](Dim sum) {
    for (size_t term = sum.terms().size(); term-- > 0;) {
      const std::vector<const Atom*>& factors = sum.terms()[term].factors;
      for (size_t factor = factors.size(); factor-- > 0;)
        if (!is_done(factors[factor])) stack.push_back({factors[factor], factors[factor]->depth == 0});
    }
  };
  for (push_atoms_of(dim); !stack.empty();) {
    const auto [atom, has_its_parts] = stack.back();
    stack.pop_back();
    if (is_done(atom)) continue;
    if (has_its_parts) {
      visit(atom);
      continue;
    }
    stack.push_back({atom, true});
    push_atoms_of(atom->right);
    push_atoms_of(atom->left);
  }
}

void SymbolSet::add(Dim dim) {
  if (dim.is_constant()) return;
  for_each_atom(
      dim, [&](const Atom* atom) { return seen_.contains(atom); },
      [&](const Atom* atom) {
        seen_.insert(atom);
        if (atom->symbol) symbols_.push_back(atom->self);
      });
}

void SymbolSet::add(const std::vector<Dim>& dims) {
  for (const Dim dim : dims) add(dim);
}

DimFold<Dim> substitution(const std::map<std::string, Dim>& replacements) {
  return DimFold<Dim>({[](int64_t value) { return Dim(value); },
                       [&](Dim symbol) {
                         const auto found = replacements.find(*symbol.symbol_name());
                         return found == replacements.end() ? symbol : found->second;
                       },
                       [](DimOp op, Dim a, Dim b) { return apply(op, a, b); }});
}

DimFold<int64_t> evaluation(std::function<int64_t(Dim symbol)> value_of) {
  return DimFold<int64_t>({[](int64_t value) { return value; }, std::move(value_of),
                           [](DimOp op, int64_t a, int64_t b) { return apply(op, a, b); }});
}

void Dim::collect_symbols(std::vector<Dim>& found) const {
  if (is_flat(*this)) {
    for (const Term& term : terms())
      for (const Atom* atom : term.factors)
        if (std::ranges::find(found, atom->self) == found.end()) found.push_back(atom->self);
    return;
  }
  SymbolSet all;
  all.add(found);
  all.add(*this);
  found = all.symbols();
}

Dim Dim::substitute(const std::map<std::string, Dim>& replacements) const {
  return is_constant() || replacements.empty() ? *this : substitution(replacements)(*this);
}

int64_t Dim::evaluate(const SymbolValues& values) const {
  if (is_constant()) return constant_;
  return evaluation([&](Dim symbol) {
    const auto found = values.find(*symbol.symbol_name());
    if (found == values.end()) fail("dimension {} has no value", symbol);
    return found->second;
  })(*this);
}

}  // namespace kiln
