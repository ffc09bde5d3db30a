#include "kiln/capture/gguf/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace kiln::gguf {
namespace {

/// From 0 for the pairs that turn 32 times or more in the original context, to 1 for those that turn once or
/// less.
double share_of_scaling(const Rotary& rotary, int64_t pair) {
  const auto pair_that_turns = [&](double times) {
    return rotary.width / 2.0 * std::log(rotary.original_context / (2 * std::numbers::pi * times)) /
           std::log(rotary.base);
  };
  const double first = std::max(std::floor(pair_that_turns(32)), 0.0),
               last = std::min(std::ceil(pair_that_turns(1)), rotary.width - 1.0);
  return std::clamp((pair - first) / std::max(last - first, 0.001), 0.0, 1.0);
}

}  // namespace

Literal Rotary::table(int64_t positions, const std::vector<double>& divisors) const {
  const int64_t pairs = width / 2;
  std::vector<double> frequencies;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const double plain = std::pow(base, -static_cast<double>(pair) / pairs) / divisors[pair];
    frequencies.push_back(std::lerp(plain, plain / factor, is_yarn ? share_of_scaling(*this, pair) : 1));
  }
  const double length = is_yarn && factor > 1 ? gain * (1 + 0.1 * std::log(factor)) : gain;
  const auto recipe = [=] {
    std::vector<double> table;
    for (int64_t position = 0; position < positions; ++position) {
      for (const double frequency : frequencies) table.push_back(length * std::cos(position * frequency));
      for (const double frequency : frequencies) table.push_back(length * std::sin(position * frequency));
    }
    return Array::of(DType::f32, {positions, 2, pairs}, table);
  };
  return {{DType::f32, {positions, 2, pairs}}, recipe, 1};
}

}  // namespace kiln::gguf
