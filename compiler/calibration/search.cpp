// The search for an error budget.
//
//   measure what each candidate alone adds to the outputs
//   take the candidates that save the most time for their error, until an allowance is spent
//   measure those together, and move the allowance towards the bound
//   measure the executable itself, and back off until the bound holds

#include "kiln/compiler/calibration/search.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

#include "kiln/compiler/calibration/probing.h"

namespace kiln {
namespace {

/// Where each stage starts on the progress bar.
constexpr double building = 0.05, probing = 0.15, combining = 0.7, checking = 0.9;

/// Aiming a little short of the bound saves rounds.
constexpr double aim = 0.95, close_enough = 0.85;
constexpr int most_rounds = 5;
/// No change is made at a rate at which the whole bound would save less than this share of the time.
constexpr double least_value = 0.01;

double in_three_digits(double number) {
  const std::string text = fmt::format("{:.2e}", number);
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

class Search {
 public:
  Search(const Module& module, const Laboratory& laboratory, const PrecisionOptions& options,
         const Targets& targets, const runtime::Executable& exact)
      : module_(module),
        laboratory_(laboratory),
        targets_(targets),
        bound_(*options.max_error),
        reference_(module, laboratory, exact),
        candidates_(module, laboratory.samples(), Statistics(module, laboratory), options, targets),
        only_f32_(candidates_.products.size()) {}

  PrecisionOptions run() {
    Choices choices = only_f32_;
    if (has_faster_formats()) {
      report("compiling the candidates", building);
      const runtime::Executable switchboard = laboratory_.build(candidates_.switchboard(module_, targets_));
      probe(candidates_, switchboard, reference_, bound_, [&](double done) {
        report("trying each product's formats", probing + (combining - probing) * done);
      });
      choices = combine(switchboard);
    }
    Outcome outcome;
    while (choices != only_f32_ && (outcome = check(choices)).share > 1)
      choices = choose(cost_of(choices) * std::clamp(aim / outcome.share, 0.25, 0.9));
    PrecisionOptions options = candidates_.options_for(choices);
    options.measured = measurement(choices, choices == only_f32_ ? Outcome() : outcome);
    return options;
  }

 private:
  struct Outcome {
    double share = 0;                      // of the bound, on the worse part of the samples
    std::map<std::string, double> errors;  // of each output, on its held-out samples if it has any
  };

  bool has_faster_formats() const {
    return std::ranges::any_of(candidates_.products,
                               [](const Product& product) { return product.candidates.size() > 1; });
  }
  void report(std::string_view activity, double fraction) const {
    laboratory_.monitor().progress(activity, fraction);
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
    const auto [seen, held_out] = reference_.errors_of(executable, switches);
    Outcome outcome{std::max(seen.cautious_share_of(bound_), held_out.cautious_share_of(bound_)),
                    held_out.by_output()};
    outcome.errors.merge(seen.by_output());
    return outcome;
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

  Measurement measurement(const Choices& choices, const Outcome& outcome) const {
    Measurement result{
        .bound = bound_,
        .errors = outcome.errors,
        .samples = std::ssize(laboratory_.samples()),
        .held_out = std::ranges::count_if(
            laboratory_.samples(), [&](const Sample* sample) { return laboratory_.is_held_out(sample); }),
        .speed = in_three_digits(1 / candidates_.time_with(choices)),
        .has_faster_formats = has_faster_formats(),
        .untested = std::ranges::count(candidates_.products, true, &Product::is_untested)};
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
  Reference reference_;
  Candidates candidates_;
  Choices only_f32_;
};

}  // namespace

PrecisionOptions search_formats(const Module& module, const Laboratory& laboratory,
                                const PrecisionOptions& options, const Targets& targets) {
  laboratory.monitor().progress("running the samples in f32", 0);
  // The f32 executable is let go before the larger ones are built.
  Search search(module, laboratory, options, targets, laboratory.build(clone(module)));
  return search.run();
}

}  // namespace kiln
