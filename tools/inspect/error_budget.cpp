#include "kiln/tools/inspect/error_budget.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <map>

namespace kiln::tools {
namespace {

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }
std::string scientific(const Json& number) { return fmt::format("{:.1e}", number.get<double>()); }

struct Total {
  int products = 0;
  double before = 0, after = 0;
};

std::string how_it_was_measured(int64_t samples, int64_t held_out) {
  if (held_out > 0)
    return fmt::format("The errors are those of {} of the {} samples, which the formats were not chosen by.",
                       held_out, samples);
  return fmt::format(
      "The formats were chosen by the same {} that the errors are of, since too few were given to hold any "
      "out.",
      samples == 1 ? "sample" : fmt::format("{} samples", samples));
}

ErrorBudget unmeasured(const Json& formats) {
  ErrorBudget budget{.title = "Narrow formats",
                     .sentences = {"Their error has not been measured for this model with these options."},
                     .formats = {{"format", "products"}},
                     .products = {{"format", "product"}}};
  std::map<std::string, int> counts;
  for (const auto& [name, format] : formats.items()) {
    ++counts[format];
    budget.products.push_back({format, name});
  }
  for (const auto& [format, count] : counts) budget.formats.push_back({format, std::to_string(count)});
  return budget;
}

ErrorBudget as_measured(const Json& measured) {
  ErrorBudget budget{.title = "Within an error of " + scientific(measured.at("bound")),
                     .products = {{"format", "product", "error added", "time in f32", "time now"}}};
  std::map<std::string, Total> totals;
  for (const Json& product : measured.at("products")) {
    const std::string format = product.at("format");
    const double before = product.at("before"), after = product.at("after");
    Total& total = totals[format];
    total = {total.products + 1, total.before + before, total.after + after};
    budget.products.push_back({format, product.at("name"),
                               format == "f32" ? "" : scientific(product.at("error")), percent(before),
                               percent(after)});
  }
  const int64_t untested = measured.at("untested");
  if (totals.size() > totals.count("f32")) {
    budget.formats = {{"format", "products", "time in f32", "time now"}};
    for (const auto& [format, total] : totals)
      budget.formats.push_back(
          {format, std::to_string(total.products), percent(total.before), percent(total.after)});
    budget.errors = {{"error", "output"}};
    for (const auto& [output, error] : measured.at("errors").items())
      budget.errors.push_back({scientific(error), output});
    budget.sentences = {fmt::format("It should run about {:.1f} times as fast as in f32. Times are "
                                    "estimates, as shares of the whole in f32.",
                                    measured.at("speed").get<double>()),
                        how_it_was_measured(measured.at("samples"), measured.at("held_out")),
                        "Other inputs may have larger errors."};
  } else if (measured.at("has_faster_formats")) {
    budget.sentences = {"Only f32 meets this bound on the samples, so every product stays as it was."};
  } else if (untested == 0) {
    budget.sentences = {
        "No product would be faster in a narrower format on these targets, so each stays as it was."};
  }
  if (untested > 0)
    budget.sentences.push_back(
        fmt::format("The samples do not test {} of the products, so those stay in f32.", untested));
  return budget;
}

}  // namespace

std::optional<ErrorBudget> ErrorBudget::of(const Json& description) try {
  const Json& options = description.at("options");
  if (options.contains("measured")) return as_measured(options["measured"]);
  return options.contains("format") ? std::optional(unmeasured(options["format"])) : std::nullopt;
} catch (const Json::exception&) {
  // The loader does not read the options, so nothing has checked them.
  return std::nullopt;
}

}  // namespace kiln::tools
