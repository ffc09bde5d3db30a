#include "kiln/compiler/calibration/statistics.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kiln/ir/builder.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/formats/formats.h"
#include "kiln/passes/weights/arrangement.h"

namespace kiln {
namespace {

enum Moment : uint8_t { low, high, sum, squares, count, moments };

/// In the order of Moment.
Values moments_of(const Builder& build, Value* input) {
  Value* x = build.cast(input, DType::f32);
  const auto over_rows = [&](Reduction reduction, Value* terms) {
    return build.add(Reduce{reduction, first_axes(x->rank() - 1)}, {terms});
  };
  return {over_rows(Reduction::min, x), over_rows(Reduction::max, x), over_rows(Reduction::sum, x),
          over_rows(Reduction::sum, build.add(Fn::mul, {x, x})),
          over_rows(Reduction::sum, build.filled(x->type(), 1))};
}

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

template <class Input, class Measure>
std::vector<double> of_each(const Input& channels, const Measure& measure) {
  std::vector<double> numbers;
  numbers.reserve(channels.size());
  for (const auto& channel : channels) numbers.push_back(measure(channel));
  return numbers;
}

}  // namespace

void Statistics::Reach::add(double reach) {
  reach = std::max(reach, 0.0);
  furthest = std::max(furthest, reach);
  of_samples.add({reach, reach * reach, 1});
}

Statistics::Statistics(const Module& module, const Laboratory& laboratory) {
  const Samples& samples = laboratory.samples();
  laboratory.monitor().progress("watching the samples", 0);
  Module watching = clone(module);
  std::vector<std::vector<const Value*>> watched(module.entries.size());
  for (size_t number = 0; number < module.entries.size(); ++number) {
    if (std::ranges::count(samples, number, &Sample::entry) == 0) continue;
    Entry& entry = watching.entries[number];
    Values outputs = entry.graph.outputs();
    const std::vector<Node*> copies = entry.graph.snapshot();
    for (size_t position = 0; const Node* node : module.entries[number].graph.nodes()) {
      const Node& copy = *copies[position++];
      if (const auto* table = node->as<Gather>() ? node->operand(0)->made_by<Constant>() : nullptr)
        tables_.push_back(arrangement_of(table->value).base);
      const std::optional<Literal> weights = is_float_product(*node) ? weights_of(*node) : std::nullopt;
      if (!weights) continue;
      if (!inputs_.contains(node->operand(0))) {
        watched[number].push_back(node->operand(0));
        outputs = joined(outputs, moments_of(Builder(entry.graph, node->source()), copy.operand(0)));
      }
      add_weights(*node, *weights);
    }
    while (entry.output_names.size() < outputs.size())
      entry.output_names.push_back(fmt::format("watched value {}", entry.output_names.size()));
    entry.graph.set_outputs(outputs);
  }
  if (inputs_.empty()) return;
  laboratory.run(laboratory.build(std::move(watching)), samples,
                 [&](const Sample* sample, const Outputs& outputs) {
                   if (laboratory.is_held_out(sample)) return;
                   const size_t entry = sample->entry;
                   for (auto next = outputs.begin() + std::ssize(module.entries[entry].output_names);
                        const Value* value : watched[entry]) {
                     std::array<std::vector<double>, moments> found;
                     for (std::vector<double>& moment : found) moment = next++->values<double>();
                     for (size_t i = 0; Channel& channel : inputs_.at(value)) {
                       channel.numbers.add({found[sum][i], found[squares][i], found[count][i]});
                       channel.below.add(-found[low][i]);
                       channel.above.add(found[high][i]);
                       ++i;
                     }
                   }
                 });
}

void Statistics::add_weights(const Node& product, const Literal& weights) {
  first_users_.emplace(weights, &product);
  const Array array = weights.array();
  const int64_t groups = product.as<Conv>() ? product.as<Conv>()->groups : 1;
  const int64_t inputs = array.shape().end()[-2], width = array.shape().back() / groups;
  Input& input = inputs_[product.operand(0)];
  input.resize(groups * inputs);
  std::vector<double> run(width);
  for (int64_t number = 0; number < array.size() / width; ++number) {
    array.read<double>(number * width, run);
    double squares = 0;
    for (const double weight : run) squares += weight * weight;
    input[number % groups * inputs + number / groups % inputs].weights += squares;
  }
}

const Statistics::Input* Statistics::input_of(const Node& product) const {
  const auto found = inputs_.find(product.operand(0));
  const auto is_usable = [](const Channel& channel) {
    return channel.numbers.count > 0 && std::isfinite(channel.numbers.squares + channel.weights);
  };
  return found != inputs_.end() && weights_of(product) && std::ranges::all_of(found->second, is_usable)
             ? &found->second
             : nullptr;
}

/// A channel's rounding error grows with its scale and its weights, and its weights' with its size over its
/// scale. The geometric mean makes the sum of the two the least.
std::optional<Channels> Statistics::for_rows(const Node& product) const {
  const Input* input = has_plain_rows(product) ? input_of(product) : nullptr;
  if (!input) return std::nullopt;
  const std::vector<double> sizes = with_floor(
      of_each(*input, [](const Channel& channel) { return std::sqrt(channel.numbers.variance()); }), 0.25);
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
