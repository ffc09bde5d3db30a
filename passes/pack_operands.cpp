#include <ranges>
#include <tuple>

#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/forest.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Folding gives each packing a recipe of its own, so weights that are used twice are remembered here.
using Packings = std::map<std::tuple<const Value*, int64_t, int64_t, bool>, Value*>;

/// Panels for a part of a constant that a symbol chooses, such as a replica's: all the parts are packed
/// beforehand.
Value* choose_among_panels(const Builder& build, Value* weights, const Pack& pack) {
  std::vector<const Node*> views;
  Value* whole = weights;
  for (; whole->producer() && is_view(whole->producer()->op()); whole = whole->operand(0))
    views.push_back(whole->producer());
  if (!whole->made_by<Constant>()) return nullptr;
  std::optional<IndexMap> map = IndexMap::dense(whole->shape());
  for (const Node* view : views | std::views::reverse)
    map = map ? map_through(view->op(), *map) : std::nullopt;
  Shape symbols;
  if (map) map->offset.collect_symbols(symbols);
  if (symbols.size() != 1 || symbols[0].bounds().min < 0 || !is_static(map->shape) ||
      !is_static(map->strides))
    return nullptr;

  const Dim choice = symbols[0], first = map->offset.substitute({{*choice.symbol_name(), 0}});
  const Dim step = map->offset.substitute({{*choice.symbol_name(), 1}}) - first,
            elements = whole->type().elements();
  if (map->offset != first + step * choice || step.constant() <= 0 || product(map->shape) == 0)
    return nullptr;
  Dim last = first;
  for (size_t axis = 0; axis < map->shape.size(); ++axis)
    last += max((map->shape[axis] - 1) * map->strides[axis], 0);
  const Dim count = min(floor_div(elements - 1 - last, step), choice.bounds().max) + 1;
  if (count.constant() < 1 || (count * product(map->shape)).constant() > elements.constant()) return nullptr;

  Value* parts = build.add(View{{joined({count}, map->shape), joined({step}, map->strides), first}}, {whole});
  Value* panels = build.add(Pack{pack.batch_rank + 1, pack.groups, pack.in_words}, {parts});
  return build.reshape(build.slice(panels, 0, choice, 1), part(panels->shape(), 1));
}

Value* in_panels(const Builder& build, Packings& packings, Value* weights, int64_t batch_rank,
                 int64_t groups) {
  const bool in_words = weights->made_by<Widen>() != nullptr;
  if (in_words) weights = weights->operand(0);
  // A matrix that a whole batch shares is packed once.
  Value* distinct = before_broadcast(weights);
  if (part(distinct->shape(), batch_rank) != part(weights->shape(), batch_rank)) distinct = weights;
  Value*& panels = packings[{distinct, batch_rank, groups, in_words}];
  if (!panels) panels = choose_among_panels(build, distinct, {batch_rank, groups, in_words});
  if (!panels) panels = build.add(Pack{batch_rank, groups, in_words}, {distinct});
  const Shape shape = joined(part(weights->shape(), 0, batch_rank), part(panels->shape(), batch_rank));
  return build.add(Unpack{batch_rank, groups, weights->shape().back(), in_words},
                   {build.broadcast(panels, shape)});
}

/// Packing a constant costs a run nothing, and products of bytes need their words.
bool gains_from_panels_on_gpu(Value* weights) {
  return weights->made_by<Widen>() || before_broadcast(weights)->made_by<Constant>();
}

/// A transpose and its inverse. Fusion stores what lies between them, since attention wants queries last.
Value* with_queries_last(const Builder& build, Value* bias) {
  Value* distinct = before_broadcast(bias);
  const Shape matrix = part(distinct->shape(), -2);
  if (matrix[0] == 1 || matrix[1] == 1 || distinct->made_by<Transpose>()) return bias;
  Value* stored = build.swap_last_axes(distinct);
  const Ints swap = joined(first_axes(bias->rank() - 2), {bias->rank() - 1, bias->rank() - 2});
  return build.broadcast(build.add_unfolded(Transpose{swap}, {stored}), bias->shape());
}

/// A forest's kernel follows its tables unchecked, and reads them as they are stored.
Value* with_checked_tables(const Builder& build, const Node& forest) try {
  Values operands = forest.operands();
  std::vector<Array> tables;
  for (Value*& table : operands | std::views::drop(1)) {
    const auto* constant = before_broadcast(table)->made_by<Constant>();
    if (!constant || (!table->made_by<Constant>() && constant->value.type().elements() != 1))
      fail("the tables of a forest must be constants");
    tables.push_back(constant->value.array());
    if (table->made_by<Constant>()) continue;
    // Folding has kept only one element of a table that repeats it.
    tables.back() = read_strided(tables.back(), {evaluate(table->shape()), Ints(table->rank()), 0});
    table = build.constant(tables.back());
  }
  Forest::expect_well_formed(tables[0], tables[2], tables[1].shape()[0], operands[0]->shape()[1].constant());
  return operands == forest.operands() ? nullptr : build.add_unfolded(forest.op(), operands);
} catch (const Error& error) {
  rethrow_at(forest.source(), error);
}

}  // namespace

bool pack_operands(Graph& graph, const Targets& targets) {
  Packings packings;
  return rewrite(graph, [&](const Builder& build, const Node& node) -> Value* {
    if (node.as<Forest>()) return with_checked_tables(build, node);
    Values operands = node.operands();
    if (operands.size() < 2 || unpacked_leaf(operands[1])) return nullptr;
    if (targets.has_gpus() && (node.as<Attention>() || !gains_from_panels_on_gpu(operands[1])))
      return nullptr;
    if (node.as<Matmul>() && operands[1]->made_by<Dequantize>() && operands[1]->rank() == 2) return nullptr;
    if (node.as<Matmul>()) operands[1] = in_panels(build, packings, operands[1], operands[1]->rank() - 2, 1);
    if (const auto* conv = node.as<Conv>(); conv && !conv->is_depthwise(operands[1]->shape()))
      operands[1] = in_panels(build, packings, operands[1], 0, conv->groups);
    if (const auto* attention = node.as<Attention>())
      for (size_t bias = 3; Value* scores : attention->biases_among(operands))
        operands[bias++] = with_queries_last(build, scores);
    return operands == node.operands() ? nullptr : build.add_unfolded(node.op(), operands);
  });
}

}  // namespace kiln
