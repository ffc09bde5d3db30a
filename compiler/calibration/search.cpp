// The search for an error budget.
//
//   measure what each candidate alone adds to the outputs
//   take the candidates that save the most time for their error, until an allowance is spent
//   measure those together, and move the allowance towards the bound
//   measure the executable itself, and back off until the bound holds

#include "kiln/compiler/calibration/search.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "kiln/compiler/calibration/candidates.h"
#include "kiln/compiler/calibration/errors.h"
#include "kiln/compiler/pipeline.h"

namespace kiln {
namespace {

/// Where each stage starts on the progress bar.
constexpr double building = 0.05, probing = 0.15, combining = 0.7, checking = 0.9;

/// Single candidates are tried on as many samples as this much arithmetic allows.
constexpr double probed_multiply_adds = 6e12;
constexpr double fewest_probed_samples = 2, most_probed_samples = 16;
/// Beyond these, neighbouring candidates are tried together, so that the time grows no faster than the model.
constexpr double fewest_trials = 64, most_trials = 256;
constexpr size_t fewest_to_hold_out = 6;
/// Candidates of one kind that use less of the bound than this, all together, are not tried one by one.
constexpr double negligible_share = 0.1;
/// Aiming a little short of the bound saves rounds.
constexpr double aim = 0.95, close_enough = 0.85;
constexpr int most_rounds = 5;
/// No change is made at a rate at which the whole bound would save less than this share of the time.
constexpr double least_value = 0.01;

/// Every third sample is held out. A model with state takes its samples in order, so there it is the last
/// third.
std::pair<Samples, Samples> split(const Samples& all, bool has_state) {
  std::pair<Samples, Samples> parts;
  for (size_t i = 0; i < all.size(); ++i) {
    const bool is_held_out =
        all.size() >= fewest_to_hold_out && (has_state ? i >= all.size() - all.size() / 3 : i % 3 == 2);
    (is_held_out ? parts.second : parts.first).push_back(all[i]);
  }
  return parts;
}

double in_three_digits(double number) { return std::stod(fmt::format("{:.2e}", std::max(number, 0.0))); }

class Search {
 public:
  Search(const Module& module, const Laboratory& laboratory, const PrecisionOptions& options,
         const Targets& targets, const std::pair<Samples, Samples>& samples, const runtime::Executable& exact)
      : module_(module),
        laboratory_(laboratory),
        targets_(targets),
        bound_(*options.max_error),
        seen_(module, laboratory, exact, samples.first),
        held_out_(module, laboratory, exact, samples.second),
        candidates_(module, samples.first, Statistics(module, laboratory, samples.first), options, targets),
        only_f32_(candidates_.products.size()) {}

  PrecisionOptions run() {
    Choices choices = only_f32_;
    if (has_faster_formats()) {
      report("compiling the candidates", building);
      const runtime::Executable switchboard = laboratory_.build(candidates_.switchboard(module_, targets_));
      probe(switchboard);
      choices = combine(switchboard);
    }
    Outcome outcome;
    while (choices != only_f32_ && (outcome = check(choices)).share > 1)
      choices = choose(cost_of(choices) * std::clamp(aim / outcome.share, 0.25, 0.9));
    PrecisionOptions options = candidates_.options_for(choices);
    options.measured = measurement(choices, choices == only_f32_ ? Errors() : outcome.errors);
    return options;
  }

 private:
  struct Outcome {
    double share = 0;  // of the bound, on the worse part of the samples
    Errors errors;     // of the part that is reported
  };
  using Position = std::pair<size_t, int64_t>;  // of a product, and of one of its candidates

  bool has_faster_formats() const {
    return std::ranges::any_of(candidates_.products,
                               [](const Product& product) { return product.candidates.size() > 1; });
  }
  void report(std::string_view activity, double fraction) const {
    laboratory_.monitor().progress(activity, fraction);
  }
  Array as_switches(const Choices& choices) const {
    return Array::of(DType::i32, {std::ssize(choices)}, choices);
  }

  void probe(const runtime::Executable& switchboard) {
    std::map<std::pair<DType, bool>, std::vector<Position>> kinds;
    double count = 0, done = 0;
    for (size_t i = 0; const Product& product : candidates_.products) {
      for (int64_t j = 1; j < std::ssize(product.candidates); ++j, ++count)
        kinds[{product.candidates[j].format, product.candidates[j].has_fixed_steps()}].emplace_back(i, j);
      ++i;
    }
    const double affordable_runs = probed_multiply_adds / (candidates_.multiply_adds + 1);
    const double trials =
        std::min(count, std::clamp(affordable_runs / fewest_probed_samples, fewest_trials, most_trials));
    const auto neighbours = static_cast<int64_t>(std::ceil(count / trials));
    const Reference few = seen_.first(static_cast<size_t>(
        std::clamp(affordable_runs / trials, fewest_probed_samples, most_probed_samples)));
    const auto try_together = [&](const std::vector<Position>& some) {
      report("trying each product's formats", probing + (combining - probing) * done / count);
      Choices choices = only_f32_;
      for (const auto& [product, candidate] : some) choices[product] = candidate;
      const Errors errors = few.errors_of(switchboard, as_switches(choices));
      const auto parts = static_cast<double>(some.size());
      for (const auto& [product, position] : some) {
        Candidate& candidate = candidates_.products[product].candidates[position];
        candidate.error = errors.worst() / std::sqrt(parts);
        // Integers seldom change for one product alone, and the usual error then puts the formats in order.
        candidate.cost =
            errors.share_of(bound_) / parts + 1e-6 * std::pow(usual_error(candidate.format) / bound_, 2);
      }
      return errors.share_of(bound_);
    };
    for (const std::vector<Position>& kind : kinds | std::views::values) {
      const bool is_negligible = try_together(kind) < negligible_share;
      for (int64_t first = 0; first < std::ssize(kind); first += neighbours) {
        const std::vector<Position> some = part(kind, first, std::min(first + neighbours, std::ssize(kind)));
        if (!is_negligible && some != kind) try_together(some);
        done += static_cast<double>(some.size());
      }
    }
  }

  double cost_of(const Choices& choices) const {
    double cost = 0;
    for (size_t i = 0; i < choices.size(); ++i) cost += candidates_.products[i].candidates[choices[i]].cost;
    return cost;
  }

  /// Takes the change that saves the most time for its cost, for as long as one fits.
  Choices choose(double allowance) const {
    for (Choices choices = only_f32_;;) {
      std::optional<Position> best;
      double best_value = least_value;
      const double left = allowance - cost_of(choices);
      for (size_t i = 0; i < choices.size(); ++i) {
        const std::vector<Candidate>& candidates = candidates_.products[i].candidates;
        for (int64_t j = choices[i] + 1; j < std::ssize(candidates); ++j) {
          const double cost = candidates[j].cost - candidates[choices[i]].cost;
          const double value = (candidates[choices[i]].time - candidates[j].time) / std::max(cost, 1e-300);
          if (cost <= left && value > best_value)
            std::tie(best, best_value) = std::pair(Position(i, j), value);
        }
      }
      if (!best) return choices;
      choices[best->first] = best->second;
    }
  }

  Outcome measure(const runtime::Executable& executable,
                  const std::optional<Array>& switches = std::nullopt) const {
    const Errors of_seen = seen_.errors_of(executable, switches),
                 of_held_out = held_out_.errors_of(executable, switches);
    return {std::max(of_seen.cautious_share_of(bound_), of_held_out.cautious_share_of(bound_)),
            held_out_.samples().empty() ? of_seen : of_held_out};
  }

  /// Errors add up only roughly, so the allowance is found by trying.
  Choices combine(const runtime::Executable& switchboard) const {
    Choices best = only_f32_;
    double allowance = aim, enough = 0, too_much = HUGE_VAL;
    std::vector<Choices> tried{only_f32_};
    for (int round = 0; round < most_rounds || best == only_f32_; ++round) {
      report("trying the formats together",
             combining + (checking - combining) * std::min(round, most_rounds) / most_rounds);
      const Choices choices = choose(allowance);
      if (std::ranges::count(tried, choices) > 0) break;
      tried.push_back(choices);
      const double share = measure(switchboard, as_switches(choices)).share, cost = cost_of(choices);
      (share <= 1 ? enough : too_much) = cost;
      if (share <= 1 && candidates_.time_with(choices) < candidates_.time_with(best)) best = choices;
      if (share <= 1 && share >= close_enough) break;
      allowance = std::max(cost * std::clamp(aim / share, 0.05, 20.0), share <= 1 ? 1.1 * allowance : 0);
      if (allowance <= enough || allowance >= too_much) allowance = std::sqrt(enough * too_much);
    }
    return best;
  }

  /// A GPU's program rounds in ways of its own, so it is checked too.
  Outcome check(const Choices& choices) const {
    report("measuring the executable", checking);
    const CompileOptions options{.precision = candidates_.options_for(choices)};
    std::vector<Outcome> outcomes;
    const auto check_on = [&](const Targets& some) {
      Module lowered = clone(module_);
      PassRunner(options, some, Monitor::none())("lower_precision", lowered);
      outcomes.push_back(measure(laboratory_.build(std::move(lowered))));
    };
    if (targets_.has_cpus()) check_on(targets_.only_cpus());
    if (targets_.has_gpus()) check_on(targets_.only_gpus());
    return std::ranges::max(outcomes, {}, &Outcome::share);
  }

  Measurement measurement(const Choices& choices, const Errors& errors) const {
    Measurement result{.bound = bound_,
                       .errors = errors.by_output(),
                       .samples = std::ssize(laboratory_.samples()),
                       .held_out = std::ssize(held_out_.samples()),
                       .speed = in_three_digits(1 / candidates_.time_with(choices)),
                       .has_faster_formats = has_faster_formats()};
    for (double& error : result.errors | std::views::values) error = in_three_digits(error);
    for (size_t i = 0; const Product& product : candidates_.products) {
      const Candidate& chosen = product.candidates[choices[i++]];
      result.products.push_back({product.name, std::string(format_name(chosen.format)),
                                 in_three_digits(chosen.error), in_three_digits(product.candidates[0].time),
                                 in_three_digits(chosen.time)});
    }
    return result;
  }

  const Module& module_;
  const Laboratory& laboratory_;
  const Targets& targets_;
  double bound_;
  Reference seen_, held_out_;
  Candidates candidates_;
  Choices only_f32_;
};

}  // namespace

PrecisionOptions search_formats(const Module& module, const Laboratory& laboratory,
                                const PrecisionOptions& options, const Targets& targets) {
  laboratory.monitor().progress("running the samples in f32", 0);
  // The f32 executable is let go before the larger ones are built.
  Search search(module, laboratory, options, targets, split(laboratory.samples(), !module.variables.empty()),
                laboratory.build(clone(module)));
  return search.run();
}

}  // namespace kiln
