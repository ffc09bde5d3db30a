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

}  // namespace

std::optional<ErrorBudget> ErrorBudget::of(const Json& description) try {
  const Json& measured = description.at("options").at("measured");
  ErrorBudget budget{.title = "Within an error of " + scientific(measured.at("bound"))};
  std::map<std::string, Total> totals;
  budget.products = {{"format", "error added", "time in f32", "time now", "product"}};
  for (const Json& product : measured.at("products")) {
    Total& total = totals[product.at("format")];
    total = {total.products + 1, total.before + product.at("before").get<double>(),
             total.after + product.at("after").get<double>()};
    budget.products.push_back(
        {product.at("format"), product.at("format") == "f32" ? "" : scientific(product.at("error")),
         percent(product.at("before")), percent(product.at("after")), product.at("name")});
  }
  if (totals.size() == totals.count("f32")) {
    budget.sentences = {
        measured.at("has_faster_formats")
            ? "Only f32 meets this bound on the samples, so every product stays as it was."
            : "No product would be faster in a narrower format on these targets, so each stays as it was."};
    return budget;
  }
  budget.formats = {{"format", "products", "time in f32", "time now"}};
  for (const auto& [format, total] : totals)
    budget.formats.push_back(
        {format, std::to_string(total.products), percent(total.before), percent(total.after)});
  budget.errors = {{"error", "output"}};
  for (const auto& [output, error] : measured.at("errors").items())
    budget.errors.push_back({scientific(error), output});
  budget.sentences = {fmt::format("It should run about {:.1f} times as fast as in f32. Times are estimates, "
                                  "as shares of the whole in f32.",
                                  measured.at("speed").get<double>()),
                      how_it_was_measured(measured.at("samples"), measured.at("held_out")),
                      "Other inputs may have larger errors."};
  return budget;
} catch (const Json::exception&) {
  return std::nullopt;
}

}  // namespace kiln::tools
