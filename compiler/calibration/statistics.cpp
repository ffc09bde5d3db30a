#include "kiln/compiler/calibration/statistics.h"

#include <algorithm>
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
  const auto add_sample = [&](const Sample* sample, const Outputs& outputs) {
    if (laboratory.is_held_out(sample)) return;
    std::span<const Array> rest =
        std::span(outputs).subspan(module.entries[sample->entry].output_names.size());
    for (const Value* value : watched[sample->entry]) {
      add_moments(inputs_.at(value), rest.first(moments));
      rest = rest.subspan(moments);
    }
  };
  laboratory.run(laboratory.build(std::move(watching)), samples, add_sample);
}

void Statistics::add_moments(Input& input, std::span<const Array> of_a_sample) {
  std::array<std::vector<double>, moments> found;
  std::ranges::transform(of_a_sample, found.begin(), &Array::values<double>);
  for (size_t i = 0; i < input.size(); ++i) {
    input[i].numbers.add({found[sum][i], found[squares][i], found[count][i]});
    input[i].below.add(-found[low][i]);
    input[i].above.add(found[high][i]);
  }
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

}  // namespace kiln
