#include "kiln/ir/primitives/products.h"
#include "kiln/passes/attention/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

Shape batch_of(const Value* matrices) { return part(matrices->shape(), 0, -2); }

/// What an exporter has repeated for each head of a group, before it joined the groups' axes.
Value* before_joining(Value* keys) {
  Value* repeated = keys->made_by<Reshape>() ? keys->operand(0) : nullptr;
  const bool is_grouped = repeated && repeated->made_by<Broadcast>() && repeated->rank() > keys->rank() &&
                          part(repeated->shape(), -2) == part(keys->shape(), -2);
  return is_grouped ? repeated : nullptr;
}

Value* split_into_groups(const Builder& build, const Node& node) {
  if (!node.as<Attention>()) return nullptr;
  Value *keys = before_joining(node.operand(1)), *values = before_joining(node.operand(2));
  if (!keys || !values || batch_of(keys) != batch_of(values)) return nullptr;
  Values operands = node.operands();
  std::tie(operands[1], operands[2]) = std::tie(keys, values);
  for (Value*& operand : operands)
    operand = build.reshape(operand, joined(batch_of(keys), part(operand->shape(), -2)));
  return build.add(node.op(), operands);
}

bool has_one_query(const Node& node) {
  return node.as<Attention>() && !node.as<Attention>()->is_ragged && node.result()->shape().end()[-2] == 1;
}

Value* slice_before_broadcast(const Builder& build, Value* x, int64_t axis, Dim start, Dim size) {
  Value* distinct = before_broadcast(x)->shape()[axis] == x->shape()[axis] ? before_broadcast(x) : x;
  Shape shape = x->shape();
  shape[axis] = size;
  return build.broadcast(build.slice(distinct, axis, start, size), shape);
}

Value* cut_to_seen_keys(const Builder& build, const Node& node) {
  if (!has_one_query(node) || !node.as<Attention>()->causal) return nullptr;
  Attention op = *node.as<Attention>();
  const int64_t rows = node.result()->rank() - 2;
  const Dim keys = node.operand(1)->shape()[rows], end = min(op.diagonal + 1, keys);
  // Such a query would give NaN, and one with no keys at all gives zeros.
  if (!provably_at_most(1, end) || (op.window > 0 && !provably_at_most(op.diagonal + 1, keys)))
    return nullptr;
  const Dim count = op.most_keys_seen(end);
  Values operands = node.operands();
  for (int64_t i = 1; i < std::ssize(operands) - op.operands_after_biases(); ++i)
    operands[i] = slice_before_broadcast(build, operands[i], i < 3 ? rows : rows + 1, end - count, count);
  std::tie(op.causal, op.diagonal, op.window) = std::tuple(false, 0, 0);
  return build.add(op, operands);
}

/// Heads that go together read their keys once, but are the work of one thread.
int64_t heads_together(int64_t group, Dim groups) {
  constexpr int64_t enough_items = 4, fewest_together = 2;
  int64_t together = group;
  while (together % 2 == 0 && together > fewest_together &&
         provably_at_most(groups * (group / together), enough_items - 1))
    together /= 2;
  return together;
}

Value* heads_as_queries(const Builder& build, const Node& node) {
  const int64_t axis = node.result()->rank() - 3;
  if (!has_one_query(node) || node.as<Attention>()->causal || axis < 0) return nullptr;
  const Shape batch = batch_of(node.result());
  if (!batch.back().is_constant() || batch.back().constant() < 2) return nullptr;
  for (const size_t i : {1, 2})
    if (before_broadcast(node.operand(i))->shape()[axis] != 1) return nullptr;
  const Shape groups = part(batch, 0, -1);
  const int64_t together = heads_together(batch.back().constant(), product(groups));
  const Shape fewer = joined(groups, {floor_div(batch.back(), together)});
  Values operands = node.operands();
  for (size_t i = 0; Value*& operand : operands) {
    const bool is_shared = i == 1 || i == 2;
    operand = is_shared
                  ? build.broadcast(before_broadcast(operand), joined(fewer, part(operand->shape(), -2)))
                  : build.reshape(operand, joined(fewer, {together, operand->shape().back()}));
    ++i;
  }
  return build.add(node.op(), operands);
}

}  // namespace

bool group_heads(Graph& graph) {
  bool changed = rewrite(graph, split_into_groups);
  changed |= rewrite(graph, cut_to_seen_keys);
  return rewrite(graph, heads_as_queries) || changed;
}

}  // namespace kiln
