#include "kiln/compiler/calibration/probing.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace kiln {
namespace {

/// Candidates are tried on as many samples as this much arithmetic allows.
constexpr double most_multiply_adds = 6e12;
constexpr double fewest_samples = 2, most_samples = 16;
/// Beyond these, neighbouring candidates are tried together, so that the time grows no faster than the model.
constexpr double fewest_trials = 64, most_trials = 256;
/// Candidates of one kind that use less of the bound than this, all together, are not tried one by one.
constexpr double negligible_share = 0.1;

using Kinds = std::map<std::pair<DType, bool>, std::vector<Position>>;

Kinds by_kind(const std::vector<Product>& products) {
  Kinds kinds;
  for (size_t i = 0; i < products.size(); ++i)
    for (int64_t j = 1; j < std::ssize(products[i].candidates); ++j)
      kinds[{products[i].candidates[j].format, products[i].candidates[j].has_fixed_steps()}].emplace_back(i,
                                                                                                          j);
  return kinds;
}

class Probing {
 public:
  Probing(Candidates& candidates, const runtime::Executable& switchboard, const Reference& all,
          double samples, double bound)
      : candidates_(candidates),
        switchboard_(switchboard),
        few_(all.thinned_to(static_cast<int64_t>(std::clamp(samples, fewest_samples, most_samples)))),
        one_(all.thinned_to(1)),
        bound_(bound) {}

  /// They share the error equally. It gives how much of the bound they use.
  double try_together(const std::vector<Position>& some) {
    const Errors errors = errors_with(some, few_);
    const auto parts = static_cast<double>(some.size());
    for (const auto& [product, position] : some) {
      Candidate& candidate = candidates_.products[product].candidates[position];
      candidate.error = errors.worst() / std::sqrt(parts);
      // Integers seldom change for one product alone, and the usual error then puts the formats in order.
      candidate.cost =
          errors.share_of(bound_) / parts + 1e-6 * std::pow(usual_error(candidate.format) / bound_, 2);
    }
    return errors.share_of(bound_);
  }

  /// No error proves nothing if the product never ran, or if even a wrong result would not show.
  bool is_tested(size_t number) const {
    const Product& product = candidates_.products[number];
    if (!product.is_in_a_body &&
        std::ranges::any_of(product.candidates, [](const Candidate& each) { return each.error > 0; }))
      return true;
    const std::vector<Position> wrong{{number, Candidates::spoiled}};
    return errors_with(wrong, one_).worst() > noise || errors_with(wrong, few_).worst() > noise;
  }

 private:
  /// The switchboard's kernels round their floats a little otherwise than the f32 executable's.
  static constexpr double noise = 1e-5;

  Errors errors_with(const std::vector<Position>& some, const Reference& reference) const {
    Choices choices(candidates_.products.size());
    for (const auto& [product, candidate] : some) choices[product] = candidate;
    return reference.errors_of(switchboard_, as_switches(choices)).seen;
  }

  Candidates& candidates_;
  const runtime::Executable& switchboard_;
  Reference few_, one_;
  double bound_;
};

}  // namespace

void probe(Candidates& candidates, const runtime::Executable& switchboard, const Reference& reference,
           double bound, const std::function<void(double)>& report) {
  const Kinds kinds = by_kind(candidates.products);
  double count = 0, done = 0;
  for (const std::vector<Position>& kind : kinds | std::views::values)
    count += static_cast<double>(kind.size());
  const double affordable_runs = most_multiply_adds / (candidates.multiply_adds + 1);
  const double trials =
      std::min(count, std::clamp(affordable_runs / fewest_samples, fewest_trials, most_trials));
  const auto neighbours = static_cast<int64_t>(std::ceil(count / trials));

  Probing probing(candidates, switchboard, reference, affordable_runs / trials, bound);
  for (const std::vector<Position>& kind : kinds | std::views::values) {
    const bool is_negligible = probing.try_together(kind) < negligible_share;
    for (int64_t first = 0; first < std::ssize(kind); first += neighbours) {
      const std::vector<Position> some = part(kind, first, std::min(first + neighbours, std::ssize(kind)));
      if (!is_negligible && some != kind) probing.try_together(some);
      report((done += static_cast<double>(some.size())) / count);
    }
  }
  for (size_t i = 0; i < candidates.products.size(); ++i) {
    report(1);
    if (candidates.products[i].candidates.size() > 1 && !probing.is_tested(i)) candidates.leave_untested(i);
  }
}

}  // namespace kiln
