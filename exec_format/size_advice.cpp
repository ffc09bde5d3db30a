#include "kiln/exec_format/size_advice.h"

#include <algorithm>
#include <numeric>

#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/fields.h"
#include "kiln/support/concat.h"

namespace kiln::exec_format {
namespace {

// These bound the time that a bad request takes.
constexpr size_t most_symbols = 6;
constexpr int64_t longest_period = 4096;
constexpr int64_t farthest = 256;
constexpr int64_t largest_size = int64_t{1} << 32;

bool is_binary(const fb::Expression& expression) {
  return expression.op() != fb::Operator::Constant && expression.op() != fb::Operator::Symbol;
}

/// Tries other values for some symbols, against the checks that depend on no others.
class Trials {
 public:
  Trials(const fb::Entry& entry, std::span<const uint32_t> varied, std::span<const int64_t> symbols)
      : entry_(entry), given_(symbols), tried_(symbols.begin(), symbols.end()) {
    // After how many steps of a symbol the remainders in an expression repeat; 0 if it needs another symbol.
    std::vector<int64_t> periods;
    for (const fb::Expression* expression : *entry.expressions()) {
      int64_t period =
          expression->op() != fb::Operator::Symbol || std::ranges::count(varied, expression->a()) > 0 ? 1 : 0;
      if (is_binary(*expression)) period = std::lcm(periods[expression->a()], periods[expression->b()]);
      if (expression->op() == fb::Operator::FloorDivide)
        period *= std::clamp<int64_t>(as_constant(entry, expression->b()).value_or(1), 1, longest_period);
      periods.push_back(std::min(period, longest_period));
    }
    for (const fb::Check* check : or_empty(entry.checks())) {
      const int64_t period = std::lcm(periods[check->left()], periods[check->right()]);
      if (period == 0) continue;
      checks_.push_back(check);
      period_ = std::min(std::lcm(period_, period), longest_period);
      values_.resize(std::max<size_t>({values_.size(), check->left() + 1, check->right() + 1}));
    }
  }

  /// The value nearest to the given one from which on, in this direction, all will do.
  std::optional<int64_t> limit(uint32_t symbol, int64_t direction) {
    const fb::Symbol& bounds = *entry_.symbols()->Get(symbol);
    int64_t bad = given_[symbol], good = bad;
    for (int64_t step = 1; !fits(symbol, good); step *= 2) {
      if (step > largest_size) return std::nullopt;
      bad = good;
      good = std::clamp(good + direction * step, bounds.min(), bounds.max());
    }
    while (std::abs(good - bad) > 1) (fits(symbol, (good + bad) / 2) ? good : bad) = (good + bad) / 2;
    for (int64_t step = 1; step <= std::min(2 * period_, farthest); ++step)
      if (!fits(symbol,
                std::clamp(good + direction * step, std::max<int64_t>(bounds.min(), 1), bounds.max())))
        return std::nullopt;
    return good;
  }

  /// The least number whose multiples will do for all of these symbols together.
  std::optional<int64_t> multiple(std::span<const uint32_t> symbols) {
    for (int64_t step = 2; step <= period_; ++step)
      if (period_ % step == 0 && fits_multiples(symbols, step)) return step;
    return std::nullopt;
  }

  std::optional<int64_t> nearest(uint32_t symbol) {
    for (int64_t step = 1; step <= farthest; ++step)
      for (const int64_t value : {given_[symbol] + step, given_[symbol] - step})
        if (value > 0 && fits(symbol, value)) return value;
    return std::nullopt;
  }

 private:
  bool fits_multiples(std::span<const uint32_t> symbols, int64_t step) {
    constexpr int64_t samples = 12;
    for (int64_t sample = 0; sample < samples; ++sample) {
      std::ranges::copy(given_, tried_.begin());
      for (size_t i = 0; i < symbols.size(); ++i) {
        const int64_t most = entry_.symbols()->Get(symbols[i])->max() / step;
        tried_[symbols[i]] =
            std::min<int64_t>(given_[symbols[i]] / step + 1 + sample * (2 * i + 1), most) * step;
      }
      if (!holds_all()) return false;
    }
    return true;
  }

  bool fits(uint32_t symbol, int64_t value) {
    std::ranges::copy(given_, tried_.begin());
    tried_[symbol] = value;
    const fb::Symbol& bounds = *entry_.symbols()->Get(symbol);
    return bounds.min() <= value && value <= bounds.max() && holds_all();
  }

  bool holds_all() {
    return try_to_evaluate(entry_, tried_, values_) &&
           std::ranges::all_of(checks_, [&](const fb::Check* check) { return holds(*check, values_); });
  }

  const fb::Entry& entry_;
  std::span<const int64_t> given_;
  std::vector<int64_t> tried_, values_;
  std::vector<const fb::Check*> checks_;
  int64_t period_ = 1;
};

}  // namespace

bool is_readable(const fb::Check& check) {
  constexpr size_t longest = 80;
  // A size whose name has a '#' is the compiler's own, and means nothing to a user.
  return check.text()->size() <= longest &&
         text_of(check.text()).find_first_of("(#") == std::string_view::npos;
}

std::vector<uint32_t> symbols_in(const fb::Entry& entry, const fb::Check& check) {
  std::vector<char> is_used(std::max(check.left(), check.right()) + 1), has_symbol(entry.symbols()->size());
  is_used[check.left()] = is_used[check.right()] = 1;
  for (size_t i = is_used.size(); i-- > 0;) {
    const fb::Expression& expression = *entry.expressions()->Get(i);
    if (is_used[i] == 0) continue;
    if (is_binary(expression)) is_used[expression.a()] = is_used[expression.b()] = 1;
    if (expression.op() == fb::Operator::Symbol && expression.a() < std::ssize(has_symbol))
      has_symbol[expression.a()] = 1;
  }
  std::vector<uint32_t> symbols;
  for (uint32_t symbol = 0; symbol < has_symbol.size(); ++symbol)
    if (has_symbol[symbol] != 0) symbols.push_back(symbol);
  return symbols;
}

std::optional<SizeAdvice> advise(const fb::Entry& entry, const fb::Check& failed,
                                 std::span<const int64_t> symbols) {
  const std::vector<uint32_t> varied = symbols_in(entry, failed);
  if (varied.size() > most_symbols ||
      std::ranges::any_of(varied, [&](uint32_t symbol) { return symbols[symbol] > largest_size; }))
    return std::nullopt;
  Trials trials(entry, varied, symbols);
  // The later axes go first, since the first is mostly a batch, which is seldom to blame.
  for (size_t i = varied.size(); i-- > 0;) {
    if (const auto least = trials.limit(varied[i], 1))
      return SizeAdvice{varied[i], concat({"must be at least ", *least})};
    if (const auto most = trials.limit(varied[i], -1); most > 1)
      return SizeAdvice{varied[i], concat({"must be at most ", *most})};
  }
  for (size_t count = 1; count <= varied.size(); ++count)
    for (size_t first = varied.size() - count + 1; first-- > 0;) {
      const auto together = std::span(varied).subspan(first, count);
      const auto step = trials.multiple(together);
      for (const uint32_t symbol : together)
        if (step && symbols[symbol] % *step != 0)
          return SizeAdvice{symbol, concat({"must be a multiple of ", *step})};
    }
  for (size_t i = varied.size(); i-- > 0;)
    if (const auto value = trials.nearest(varied[i]))
      return SizeAdvice{varied[i], concat({"must be a size that fits, such as ", *value}), false};
  return std::nullopt;
}

}  // namespace kiln::exec_format
