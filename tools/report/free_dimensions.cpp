#include "kiln/tools/report/free_dimensions.h"

#include <algorithm>

#include "kiln/runtime/load/signature.h"
#include "kiln/support/concat.h"
#include "kiln/support/dimension_names.h"

namespace kiln::tools {

std::vector<int64_t> choose_dimensions(const fb::Entry& entry, const DimensionValues& given) {
  const std::vector<loader::SymbolInfo> symbols = loader::Signature(entry).symbols;
  std::vector<int64_t> values(symbols.size());
  for (size_t i = 0; i < symbols.size(); ++i)
    values[i] = std::clamp<int64_t>(entry.planned_symbols() ? entry.planned_symbols()->Get(i) : 1,
                                    symbols[i].min, symbols[i].max);

  for (const auto& [name, value] : given) {
    loader::find_by_name("free dimension", symbols, name);
    for (size_t i = 0; i < symbols.size(); ++i) {
      if (declared_name(symbols[i].name) != name && symbols[i].name != name) continue;
      if (value < symbols[i].min)
        refuse({"expected ", name, " to be at least ", symbols[i].min, ", got ", value});
      if (value > symbols[i].max)
        refuse({"expected ", name, " to be at most ", symbols[i].max, ", got ", value});
      values[i] = value;
    }
  }
  return values;
}

DimensionValues those_of(const fb::Entry& stage, DimensionValues given) {
  std::erase_if(given, [&](const auto& dimension) {
    return std::none_of(stage.symbols()->begin(), stage.symbols()->end(), [&](const fb::Symbol* symbol) {
      return declared_name(symbol->name()->str()) == dimension.first;
    });
  });
  return given;
}

}  // namespace kiln::tools
