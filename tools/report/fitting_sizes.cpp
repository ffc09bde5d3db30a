#include "kiln/tools/report/fitting_sizes.h"

#include <algorithm>
#include <regex>

#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/fields.h"
#include "kiln/exec_format/size_advice.h"
#include "kiln/support/dimension_names.h"

namespace kiln::tools {
namespace {

using exec_format::or_empty;

class SizeSearch {
 public:
  SizeSearch(const fb::Entry& entry, std::vector<int64_t> wanted, const DimensionValues& given)
      : entry_(entry), checks_(or_empty(entry.checks())), sizes_(std::move(wanted)) {
    for (uint32_t i = 0; i < sizes_.size(); ++i)
      if (!given.contains(name_of(i))) namesakes_[name_of(i)].push_back(i);
    for (const fb::Check* check : checks_)
      values_.resize(std::max<size_t>({values_.size(), check->left() + 1, check->right() + 1}));
    find_sums();
    find_masks();
    follow_sums();
  }

  const std::vector<int64_t>& sizes() const { return sizes_; }

  void shrink(const IsTooSlow& is_too_slow) {
    constexpr int64_t shortest = 16;
    for (const auto& [name, symbols] : namesakes_)
      if (exec_format::defining_axis(entry_, symbols[0]).value().axis == 0 && is_too_slow(sizes_))
        set(name, 1);
    for (bool has_shrunk = true; has_shrunk && is_too_slow(sizes_);) {
      const std::vector<int64_t> before = sizes_;
      for (const auto& [name, symbols] : namesakes_)
        if (sizes_[symbols[0]] >= 2 * shortest && !sums_.contains(name)) set(name, sizes_[symbols[0]] / 2);
      has_shrunk = sizes_ != before;
    }
  }

  /// Mends one check after another, and never at the cost of an earlier one.
  void fit() {
    const std::vector<int64_t> wanted = sizes_;
    for (uint32_t failed = first_failure(); failed < checks_.size(); failed = first_failure())
      if (!mend(failed)) {
        sizes_ = wanted;
        return;
      }
  }

 private:
  struct Sum {
    std::vector<uint32_t> symbols;
    int64_t constant = 0;
  };

  std::string name_of(uint32_t symbol) const {
    return std::string(declared_name(exec_format::text_of(entry_.symbols()->Get(symbol)->name())));
  }

  void set_alone(const std::string& name, int64_t size) {
    for (const uint32_t i : namesakes_.at(name))
      sizes_[i] = std::clamp(size, entry_.symbols()->Get(i)->min(), entry_.symbols()->Get(i)->max());
  }

  void set(const std::string& name, int64_t size) {
    set_alone(name, size);
    if (!sums_.contains(name)) follow_sums();
  }

  /// Exporters give a name such as "past + length" to a size that only the data ties to others.
  void find_sums() {
    std::map<std::string, uint32_t> symbols;
    for (uint32_t i = 0; i < sizes_.size(); ++i) symbols.emplace(name_of(i), i);
    static const std::regex two_terms(R"((\w{1,100}) ?\+ ?(?:(\d{1,9})|(\w{1,100})))");
    for (const auto& [name, unused] : namesakes_)
      if (std::smatch terms; std::regex_match(name, terms, two_terms) && symbols.contains(terms[1])) {
        if (terms[2].matched) sums_[name] = {{symbols[terms[1]]}, std::stoi(terms[2])};
        if (symbols.contains(terms[3])) sums_[name] = {{symbols[terms[1]], symbols[terms[3]]}};
      }
  }

  std::optional<uint32_t> symbol_at(int64_t expression) const {
    const fb::Expression& size = *entry_.expressions()->Get(expression);
    return size.op() == fb::Operator::Symbol && size.a() < std::ssize(sizes_)
               ? std::optional<uint32_t>(size.a())
               : std::nullopt;
  }

  std::optional<Sum> sum_at(uint32_t expression) const {
    const fb::Expression& size = *entry_.expressions()->Get(expression);
    const std::optional<uint32_t> first = size.op() == fb::Operator::Add ? symbol_at(size.a()) : std::nullopt;
    if (!first) return std::nullopt;
    if (const auto second = symbol_at(size.b())) return Sum{{*first, *second}};
    return exec_format::as_constant(entry_, size.b()) == 1 ? std::optional(Sum{{*first}, 1}) : std::nullopt;
  }

  /// A decoder gives a cache that is longer than its past by some new tokens, or by one.
  std::optional<Sum> total_length() const {
    for (const fb::TensorSpec* output : *entry_.outputs())
      for (const uint32_t expression : *output->shape())
        if (const auto sum = sum_at(expression)) return sum;
    return std::nullopt;
  }

  /// Its mask must cover all of that, whatever its length is called.
  void find_masks() {
    const std::optional<Sum> total = total_length();
    for (const fb::TensorSpec* input : *entry_.inputs()) {
      if (!total || input->shape()->size() != 2) continue;
      const std::optional<uint32_t> length = symbol_at(input->shape()->Get(1));
      const auto is_namesake = [&](uint32_t expression) {
        const std::optional<uint32_t> other = symbol_at(expression);
        return other && name_of(*other) == name_of(*length);
      };
      const auto shares_it = [&](const fb::TensorSpec* other) {
        return other != input && std::any_of(other->shape()->begin(), other->shape()->end(), is_namesake);
      };
      if (length && namesakes_.contains(name_of(*length)) &&
          std::ranges::count(total->symbols, *length) == 0 &&
          std::none_of(entry_.inputs()->begin(), entry_.inputs()->end(), shares_it))
        sums_.emplace(name_of(*length), *total);
    }
  }

  void follow_sums() {
    for (const auto& [name, sum] : sums_) {
      int64_t total = sum.constant;
      for (const uint32_t symbol : sum.symbols) total += std::min<int64_t>(sizes_[symbol], INT32_MAX);
      set_alone(name, total);
    }
  }

  uint32_t first_failure() {
    if (!exec_format::try_to_evaluate(entry_, sizes_, values_)) return 0;
    uint32_t next = 0;
    while (next < checks_.size() && exec_format::holds(*checks_[next], values_)) ++next;
    return next;
  }

  /// Tries each of its dimensions alone, the last first, and then all together.
  bool mend(uint32_t failed) {
    constexpr int64_t farthest_step = 1024, largest = 1 << 22;
    std::vector<std::string> names;
    for (const uint32_t symbol : exec_format::symbols_in(entry_, *checks_[failed]))
      if (namesakes_.contains(name_of(symbol)) && std::ranges::count(names, name_of(symbol)) == 0)
        names.insert(names.begin(), name_of(symbol));
    std::vector<std::vector<std::string>> choices;
    choices.reserve(names.size() + 1);
    for (const std::string& name : names) choices.push_back({name});
    if (names.size() > 1) choices.push_back(names);

    const std::vector<int64_t> before = sizes_;
    const auto mends = [&](const std::vector<std::string>& varied, int64_t size) {
      sizes_ = before;
      for (const std::string& name : varied) set(name, size);
      return size > 0 && trials_left_-- > 0 && first_failure() > failed;
    };
    for (int64_t step = 1; step <= largest; step += step < farthest_step ? 1 : step)
      for (const std::vector<std::string>& varied : choices) {
        const int64_t size = before[namesakes_.at(varied[0])[0]];
        if (step <= farthest_step ? mends(varied, size + step) || mends(varied, size - step)
                                  : mends(varied, step))
          return true;
      }
    // A check such as `samples == 480000` names its own answer.
    sizes_ = before;
    first_failure();
    const int64_t gap = std::clamp(values_[checks_[failed]->left()], -largest, largest) -
                        std::clamp(values_[checks_[failed]->right()], -largest, largest);
    return std::ranges::any_of(choices, [&](const std::vector<std::string>& varied) {
      const int64_t size = before[namesakes_.at(varied[0])[0]];
      return mends(varied, size + gap) || mends(varied, size - gap);
    });
  }

  const fb::Entry& entry_;
  const flatbuffers::Vector<flatbuffers::Offset<fb::Check>>& checks_;
  std::vector<int64_t> sizes_, values_;
  std::map<std::string, std::vector<uint32_t>> namesakes_;  // of the dimensions that may change
  std::map<std::string, Sum> sums_;
  int64_t trials_left_ = 200'000;
};

}  // namespace

std::vector<int64_t> fitting_sizes(const fb::Entry& entry, std::vector<int64_t> wanted,
                                   const DimensionValues& given, const IsTooSlow& is_too_slow) {
  SizeSearch search(entry, std::move(wanted), given);
  if (is_too_slow) search.shrink(is_too_slow);
  search.fit();
  return search.sizes();
}

}  // namespace kiln::tools
