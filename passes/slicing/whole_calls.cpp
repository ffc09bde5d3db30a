#include "kiln/passes/slicing/whole_calls.h"

#include <algorithm>

#include "kiln/ir/module.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/sizes.h"
#include "kiln/ir/slices/cut.h"
#include "kiln/passes/rebuilder.h"
#include "kiln/passes/slicing/pressure.h"

namespace kiln::slicing {
namespace {

std::optional<Cut> cut_along(const Value* value, Dim dimension) {
  const int64_t axis = std::ranges::find(value->shape(), dimension) - value->shape().begin();
  return axis < value->rank() ? std::optional(Cut{axis}) : std::nullopt;
}

/// The graph's checks are about the whole call, and stay with it.
Graph without_checks(const Graph& graph) {
  Rebuilder copy(graph, /*keeps_checks=*/false);
  for (const Node* node : graph.nodes()) copy.copy(*node);
  return copy.finish();
}

}  // namespace

int64_t positions_within(const Graph& graph, Dim dimension, const LargestSizes& sizes, double ceiling) {
  const Storage storage(graph);
  int64_t positions = 1;
  const auto fit = [&](int64_t count) {
    const LargestSizes fewer = sizes.with(dimension, static_cast<double>(count));
    double bytes = pressure_of(graph, storage, fewer).peak();
    // A slice's results are made in the arena before they go to their places.
    for (const Value* output : graph.outputs()) bytes += fewer.bytes(output);
    return static_cast<double>(count) < sizes(dimension) && bytes <= ceiling;
  };
  while (fit(2 * positions)) positions *= 2;
  return positions;
}

std::optional<Graph> in_parts_of_calls(const Graph& graph, Dim dimension, int64_t positions,
                                       const std::string& name) {
  const LateSizes late(graph);
  const auto is_late = [&](Dim size) { return late.is_late(size); };
  if (std::ranges::any_of(graph.outputs(),
                          [&](const Value* output) { return is_late(output->type().elements()); }) ||
      std::ranges::any_of(graph.checks(),
                          [&](const Check& check) { return is_late(check.left) || is_late(check.right); }))
    return std::nullopt;
  const std::string& source = graph.nodes().back()->source();
  Rebuilder outer(graph);
  Values operands;
  for (const Value* output : graph.outputs())
    operands.push_back(outer.graph().add(Empty{output->dtype(), output->shape()}, {}, source)->result());
  operands = joined(operands, outer[graph.inputs()]);

  const Dim trips = ceil_div(dimension, positions);
  const Dim index = Dim::symbol(name, {0, std::max<int64_t>(trips.bounds().max, 1)});
  const Rows rows{index * positions, positions == 1 ? 1 : Dim::symbol(name + ".0", {0, positions})};
  Graph body;
  const Builder build(body, source);
  for (const Value* operand : operands) body.add_input(operand->type());
  if (positions > 1)
    body.add(NameSizes{{rows.count}, {dimension - rows.start}, {min(dimension, positions)}}, {}, source);
  Values arguments = part(body.inputs(), std::ssize(graph.outputs()));
  for (Value*& argument : arguments)
    if (const auto cut = cut_along(argument, dimension)) argument = take_rows(build, argument, *cut, rows);
  Values results =
      copy_into(body, without_checks(graph), arguments, {{*dimension.symbol_name(), rows.count}});
  for (size_t i = 0; i < results.size(); ++i)
    results[i] =
        put_rows(build, body.inputs()[i], *cut_along(graph.outputs()[i], dimension), rows, results[i]);
  body.set_outputs(results);
  return outer.finish(
      outer.graph()
          .add(Repeat{std::make_shared<Graph>(std::move(body)), trips, index}, operands, source)
          ->results());
}

}  // namespace kiln::slicing
