#include "kiln/ir/analysis/size_parameters.h"

#include <unordered_set>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/module.h"
#include "kiln/ir/shape/dim_text.h"

namespace kiln {

Shape size_parameters(const Graph& body) {
  Shape parameters = all_symbols(body);
  std::unordered_set<const Atom*> seen;
  const auto add_long_atoms = [&](Dim size) {
    for (const Term& term : size.terms())
      for (const Atom* atom : term.factors)
        if (is_long(*atom) && seen.insert(atom).second) parameters.push_back(atom->self);
  };
  for (const Node* node : body.nodes())
    for (const Attribute& attribute : node->op().attributes()) for_each_dim(attribute, add_long_atoms);
  return parameters;
}

}  // namespace kiln
