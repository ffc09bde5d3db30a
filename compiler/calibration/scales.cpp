// The scales that each format takes from the statistics of a product's input.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "kiln/compiler/calibration/statistics.h"
#include "kiln/passes/formats/formats.h"
#include "kiln/passes/weights/arrangement.h"

namespace kiln {
namespace {

/// Raises each number to at least a share of their median, which outliers do not move. A channel that was
/// quiet in the samples may not always be.
std::vector<double> with_floor(std::vector<double> numbers, double share) {
  std::vector<double> positive = numbers;
  std::erase(positive, 0);
  std::ranges::sort(positive);
  const double floor = positive.empty() ? 1 : share * positive[positive.size() / 2];
  for (double& number : numbers) number = std::max(number, floor);
  return numbers;
}

/// A few rows leave many channels quiet that other inputs excite, as in a classifier's last layers. So the
/// fewer there are, the more each channel gets of the variance of the usual ones, which leaves out the
/// outliers.
std::vector<double> cautious_deviations(std::vector<double> variances, double rows) {
  constexpr double rows_to_trust = 64, usual_share = 0.98;
  std::vector<double> usual = variances;
  std::ranges::sort(usual);
  usual.resize(static_cast<size_t>(std::ceil(usual_share * std::ssize(usual))));
  const double added = std::reduce(usual.begin(), usual.end()) / std::ssize(usual) * rows_to_trust / rows;
  for (double& variance : variances) variance = std::sqrt(variance + added);
  return variances;
}

template <class Input, class Measure>
std::vector<double> of_each(const Input& channels, const Measure& measure) {
  std::vector<double> numbers;
  numbers.reserve(channels.size());
  for (const auto& channel : channels) numbers.push_back(measure(channel));
  return numbers;
}

}  // namespace

/// A channel's rounding error grows with its scale and its weights, and its weights' with its size over its
/// scale. The geometric mean makes the sum of the two the least.
std::optional<Channels> Statistics::for_rows(const Node& product) const {
  const Input* input = has_plain_rows(product) ? input_of(product) : nullptr;
  if (!input) return std::nullopt;
  const std::vector<double> sizes = with_floor(
      cautious_deviations(of_each(*input, [](const Channel& channel) { return channel.numbers.variance(); }),
                          input->front().numbers.count),
      0.25);
  const std::vector<double> lengths =
      with_floor(of_each(*input, [](const Channel& channel) { return std::sqrt(channel.weights); }), 0.02);
  // In the units of the input, in which centres are stored finely enough.
  const double unit = std::ranges::min(sizes) * std::ranges::min(lengths);
  Channels channels;
  for (size_t i = 0; i < sizes.size(); ++i) {
    // Taking off a small mean gains little, and would swamp a row that is much smaller than the samples'.
    const double mean = (*input)[i].numbers.mean();
    channels.add(std::sqrt(unit * sizes[i] / lengths[i]), std::abs(mean) > sizes[i] / 2 ? mean : 0);
  }
  return channels;
}

/// Other inputs will go further than the samples, the more so the more those differ among themselves. A
/// channel that detects something rare may have missed it in all of them, so the other channels' scatter
/// counts too. But the furthest of all channels has been well sampled, and may be a hard limit, as that of
/// pixels is.
std::vector<double> Statistics::expected_reaches(const Input& input, Reach Channel::* side) {
  constexpr double headroom = 1.1, deviations = 5;
  double variance = 0, limit = 0;
  for (const Channel& channel : input) {
    variance += (channel.*side).of_samples.variance() / std::ssize(input);
    limit = std::max(limit, headroom * (channel.*side).furthest);
  }
  return of_each(input, [&](const Channel& channel) {
    const auto& [furthest, of_samples] = channel.*side;
    return std::clamp(of_samples.mean() + deviations * std::sqrt(of_samples.variance() + variance),
                      headroom * furthest, limit);
  });
}

std::optional<Channels> Statistics::for_fixed_steps(const Node& product) const {
  const Input* input = input_of(product);
  if (!input) return std::nullopt;
  const std::vector<double> below = expected_reaches(*input, &Channel::below),
                            above = expected_reaches(*input, &Channel::above);
  const auto steps_for = [&](int zero) {
    std::vector<double> steps(input->size());
    for (size_t i = 0; i < steps.size(); ++i)
      steps[i] = std::max(above[i] / (UINT8_MAX - zero), below[i] > 0 ? below[i] / zero : 0);
    return steps;
  };
  const auto error_with = [&](int zero) {
    double error = 0;
    for (size_t i = 0; const double step : steps_for(zero))
      error += step * step * ((*input)[i++].weights + DBL_MIN);
    return error;
  };
  const int zero = std::ranges::min({0, 4, 8, 16, 32, 48, 64, 96, 128, 160, 192, 224}, {}, error_with);
  Channels channels{.zero = zero};
  for (size_t i = 0; const double step : with_floor(steps_for(zero), 0.25))
    channels.add(step, (*input)[i++].numbers.mean());
  return channels;
}

std::optional<Channels> Statistics::for_blocks(const Node& product) const {
  const std::optional<Literal> weights = has_plain_rows(product) ? weights_of(product) : std::nullopt;
  // A table that is looked up as well is stored once only if both uses round it alike.
  if (!weights || !first_users_.contains(*weights) ||
      std::ranges::count(tables_, arrangement_of(*weights).base) > 0)
    return std::nullopt;
  const Input* input = input_of(*first_users_.at(*weights));
  if (!input) return std::nullopt;
  Channels channels;
  for (const double size :
       with_floor(of_each(*input,
                          [](const Channel& channel) {
                            return std::sqrt(channel.numbers.squares / channel.numbers.count);
                          }),
                  1.0 / 8))
    channels.add(size, 0);
  return channels;
}

}  // namespace kiln
