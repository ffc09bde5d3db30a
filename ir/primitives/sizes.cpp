#include "kiln/ir/primitives/sizes.h"

#include <algorithm>
#include <unordered_set>

namespace kiln {

Effect DefineSize::definition_of(Dim symbol) {
  return {Effect::Kind::write, {Resource::Kind::size, symbol.symbol_name().value_or("")}};
}

std::vector<TensorType> DefineSize::infer(Inference& in) const {
  in.expect_operands(1);
  if (in[0] != TensorType{DType::i64, {}}) fail("expected an i64 scalar");
  if (!size.symbol_name()) fail("expected a symbol to define, got {}", size);
  return {};
}

std::vector<Array> DefineSize::evaluate(const Evaluation& in) const {
  const int64_t value = in[0].values<int64_t>()[0], least = size.bounds().min, most = in.value_of(largest());
  if (value < least) fail("{} must be at least {}, got {}", meaning, least, value);
  if (value > most) fail("{} must be at most {}, got {}", meaning, most, value);
  in.environment.symbols[*size.symbol_name()] = value;
  return {};
}

std::vector<Effect> NameSizes::effects() const {
  std::vector<Effect> effects(sizes.size());
  std::ranges::transform(sizes, effects.begin(), DefineSize::definition_of);
  return effects;
}

std::vector<TensorType> NameSizes::infer(Inference& in) const {
  in.expect_operands(0);
  if (values.size() != sizes.size() || limits.size() != sizes.size())
    fail("expected a value and a limit for each size");
  std::unordered_set<Dim> undefined(sizes.begin(), sizes.end());
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!sizes[i].symbol_name() || sizes[i].bounds().min != 0)
      fail("expected a symbol from 0, got {}", sizes[i]);
    Shape used;
    for (const Dim dim : {values[i], limits[i]}) dim.collect_symbols(used);
    if (std::ranges::any_of(used, [&](Dim symbol) { return undefined.contains(symbol); }))
      fail("{} needs a size that comes after it", sizes[i]);
    undefined.erase(sizes[i]);
  }
  return {};
}

std::vector<Array> NameSizes::evaluate(const Evaluation& in) const {
  for (size_t i = 0; i < sizes.size(); ++i)
    in.environment.symbols[*sizes[i].symbol_name()] =
        std::max<int64_t>(std::min(in.value_of(values[i]), in.value_of(largest(i))), 0);
  return {};
}

}  // namespace kiln
