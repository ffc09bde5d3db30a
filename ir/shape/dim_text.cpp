#include "kiln/ir/shape/dim_text.h"

#include <algorithm>
#include <array>

#include "kiln/ir/shape/polynomial.h"
#include "kiln/ir/text/quoting.h"
#include "kiln/support/dimension_names.h"

namespace kiln {
namespace {

/// In the order of DimOp.
constexpr std::array<std::string_view, 6> function_names{"", "", "floordiv", "min", "max", "stretch"};

std::string_view function_name(const Atom& atom) { return function_names[static_cast<size_t>(atom.op)]; }

}  // namespace

std::string spell(const Atom& atom, const AtomNames& name_of) {
  const std::string left = spell(atom.left, name_of), right = spell(atom.right, name_of);
  if (!function_name(atom).empty()) return fmt::format("{}({}, {})", function_name(atom), left, right);
  return fmt::format("(({}){}({}))", left, atom.op == DimOp::add ? " + " : "*", right);
}

std::string spell(Dim dim, const AtomNames& name_of) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::vector<const Atom*>& factors) {
    text += coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    const uint64_t magnitude = coefficient < 0 ? 0 - static_cast<uint64_t>(coefficient) : coefficient;
    std::string product = magnitude != 1 || factors.empty() ? std::to_string(magnitude) : "";
    for (const Atom* atom : factors)
      product += (product.empty() ? "" : "*") +
                 (atom->symbol || is_long(*atom) ? name_of(*atom) : spell(*atom, name_of));
    text += product;
  };
  for (const Term& term : dim.terms()) append(term.coefficient, term.factors);
  if (dim.addend() != 0 || text.empty()) append(dim.addend(), {});
  return text;
}

std::string to_string(Dim dim) {
  return spell(dim, [](const Atom& atom) {
    return atom.symbol ? quote_unless_identifier(*atom.symbol) : fmt::format("{}(...)", function_name(atom));
  });
}

std::string brief(Dim dim) {
  constexpr int64_t most_leaves = 8, most_brackets = 2;
  if (leaves_of(dim) > most_leaves) return "?";
  if (const auto name = dim.symbol_name()) return std::string(declared_name(*name));
  const std::string text =
      spell(dim, [](const Atom& atom) { return quote_unless_identifier(declared_name(*atom.symbol)); });
  return std::ranges::count(text, '(') > most_brackets ? "?" : text;
}

}  // namespace kiln
