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

double tune(const char* name, double value) { return getenv(name) ? atof(getenv(name)) : value; }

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

/// Raises each number to at least a share of their root mean square. A channel that was quiet in the samples
/// may not always be.
std::vector<double> with_floor(std::vector<double> numbers, double share) {
  double squares = 0;
  for (const double number : numbers) squares += number * number;
  const double floor = squares > 0 ? share * std::sqrt(squares / std::ssize(numbers)) : 1;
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

double Statistics::Channel::deviation() const {
  return std::sqrt(std::max(squares / count - mean() * mean(), 0.0));
}

Statistics::Statistics(const Module& module, const Laboratory& laboratory, const Samples& samples) {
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
  laboratory.run(laboratory.build(std::move(watching)), samples, [&](size_t number, const Outputs& outputs) {
    const size_t entry = samples[number]->entry;
    for (auto next = outputs.begin() + std::ssize(module.entries[entry].output_names);
         const Value* value : watched[entry]) {
      std::array<std::vector<double>, moments> found;
      for (std::vector<double>& moment : found) moment = next++->values<double>();
      for (size_t i = 0; Channel& channel : inputs_.at(value)) {
        channel = {std::min(channel.low, found[low][i]), std::max(channel.high, found[high][i]),
                   channel.sum + found[sum][i],          channel.squares + found[squares][i],
                   channel.count + found[count][i],      channel.weights};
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
    return channel.count > 0 && std::isfinite(channel.squares + channel.weights);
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
  const double A = tune("T_A", 0.5), AL = tune("T_AL", 0.5);
  const std::vector<double> sizes = with_floor(
      of_each(*input,
              [&](const Channel& channel) {
                return std::pow(channel.deviation(), A) *
                       std::pow(std::max(channel.high - channel.mean(), channel.mean() - channel.low), 1 - A);
              }),
      tune("T_F", 1.0 / 16));
  const std::vector<double> lengths = with_floor(
      of_each(*input, [](const Channel& channel) { return std::sqrt(channel.weights); }), 1.0 / 16);
  // In the units of the input, in which centres are stored finely enough.
  const double unit = std::pow(std::ranges::min(sizes) * std::ranges::min(lengths), 1 - AL);
  Channels channels;
  for (size_t i = 0; i < sizes.size(); ++i)
    channels.add(unit * std::pow(sizes[i], AL) / std::pow(lengths[i], 1 - AL), (*input)[i].mean());
  return channels;
}

std::optional<Channels> Statistics::for_fixed_steps(const Node& product) const {
  const Input* input = input_of(product);
  if (!input) return std::nullopt;
  const auto steps_for = [&](int zero) {
    return of_each(*input, [&](const Channel& channel) {
      return std::max(channel.high / (UINT8_MAX - zero), channel.low < 0 ? -channel.low / zero : 0);
    });
  };
  const auto error_with = [&](int zero) {
    double error = 0;
    for (size_t i = 0; const double step : steps_for(zero))
      error += step * step * ((*input)[i++].weights + DBL_MIN);
    return error;
  };
  const int zero = std::ranges::min({0, 4, 8, 16, 32, 48, 64, 96, 128, 160, 192, 224}, {}, error_with);
  Channels channels{.zero = zero};
  const double headroom = tune("T_H", 1.1);
  for (size_t i = 0; const double step : with_floor(steps_for(zero), tune("T_G", 0.5)))
    channels.add(step * headroom, (*input)[i++].mean());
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
  for (const double size : with_floor(
           of_each(*input, [](const Channel& channel) { return std::sqrt(channel.squares / channel.count); }),
           1.0 / 8))
    channels.add(size, 0);
  return channels;
}

}  // namespace kiln
