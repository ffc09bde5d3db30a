#include "kiln/compiler/calibration/errors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <ranges>

namespace kiln {
namespace {

struct Change {
  double change = 0, whole = 0;
};

Change of_floats(const Array& expected, const Array& actual) {
  // Masks put numbers of this size among logits, where they would hide any error in the others.
  constexpr double least_mask = 1e4;
  const std::vector<double> want = expected.values<double>(), got = actual.values<double>();
  Change sums;
  for (size_t i = 0; i < want.size(); ++i) {
    const bool is_mask = std::abs(want[i]) >= least_mask && want[i] == got[i];
    if (std::isfinite(want[i]) && !is_mask) sums.whole += want[i] * want[i];
    if (want[i] == got[i] || (std::isnan(want[i]) && std::isnan(got[i]))) continue;
    sums.change += std::isnan(want[i] - got[i]) ? HUGE_VAL : (want[i] - got[i]) * (want[i] - got[i]);
  }
  return sums;
}

Change of_others(const Array& expected, const Array& actual) {
  const int64_t bytes = size_of(expected.dtype());
  Change counts{.whole = static_cast<double>(expected.size())};
  for (int64_t i = 0; i < expected.size(); ++i)
    counts.change +=
        std::memcmp(&expected.bytes()[i * bytes], &actual.bytes()[i * bytes], bytes) != 0 ? 1 : 0;
  return counts;
}

}  // namespace

void Errors::add(const std::string& output, const Array& expected, const Array& actual) {
  const Change added = expected.shape() != actual.shape() ? Change{HUGE_VAL, 0}
                       : is_float(expected.dtype())       ? of_floats(expected, actual)
                                                          : of_others(expected, actual);
  // An empty output, or one of zeros, says nothing.
  if (added.change == 0 && added.whole == 0) return;
  Output& sums = outputs_[output];
  sums.is_float = is_float(expected.dtype());
  sums.changes.push_back(added.change);
  sums.wholes.push_back(added.whole);
}

double Errors::Output::share(double standard_errors) const {
  const double change = std::reduce(changes.begin(), changes.end()),
               whole = std::reduce(wholes.begin(), wholes.end());
  if (change == 0 || !std::isfinite(change / whole)) return change == 0 ? 0 : HUGE_VAL;
  double scatter = 0;
  for (size_t i = 0; i < changes.size(); ++i) scatter += std::pow(changes[i] - wholes[i] * change / whole, 2);
  return (change + standard_errors * std::sqrt(scatter)) / whole;
}

std::map<std::string, double> Errors::by_output() const {
  std::map<std::string, double> errors;
  for (const auto& [name, output] : outputs_)
    errors[name] = output.is_float ? std::sqrt(output.share(0)) : output.share(0);
  return errors;
}

double Errors::worst() const {
  double worst = has_failed_ ? HUGE_VAL : 0;
  for (const auto& [name, error] : by_output()) worst = std::max(worst, error);
  return worst;
}

double Errors::share_of(double bound, double standard_errors) const {
  double worst = has_failed_ ? HUGE_VAL : 0;
  for (const Output& output : outputs_ | std::views::values)
    worst = std::max(worst, output.share(standard_errors) / bound / (output.is_float ? bound : 1));
  return worst;
}

}  // namespace kiln
