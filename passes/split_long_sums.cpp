// A contraction keeps its sums in registers through the whole depth, so a panel that outgrows the cache is
// read from memory once for every few rows. The gradient of a weight, whose depth is the whole batch, is the
// usual case.

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

constexpr int64_t longest_whole = 2048, longest_run = 1024, shortest_run = 128;

/// With fewer, a panel is hardly read twice.
constexpr int64_t fewest_rows = 16;

std::optional<int64_t> run_length(Dim depth) {
  for (int64_t run = longest_run; run >= shortest_run; --run)
    if (floor_div(depth, run) * run == depth) return run;
  return std::nullopt;
}

Value* sum_in_runs(const Builder& build, const Node& node) {
  if (!node.as<Matmul>() || is_half(node.result()->dtype()) || !is_float(node.result()->dtype()))
    return nullptr;
  Value *a = node.operand(0), *b = node.operand(1);
  const Dim rows = part(a->shape(), -2).front(), depth = a->shape().back();
  // Weights come by once, and are prefetched.
  const bool is_gradient_like = a->made_by<Transpose>() && !before_broadcast(b)->made_by<Constant>();
  if (!is_gradient_like || b->made_by<Unpack>() || typical_value(depth) <= longest_whole ||
      typical_value(rows) < fewest_rows)
    return nullptr;
  const std::optional<int64_t> run = run_length(depth);
  if (!run) return nullptr;

  const Shape batch = part(a->shape(), 0, -2);
  const auto in_runs = [&](Value* by_depth) {
    return build.reshape(by_depth, joined(batch, {floor_div(depth, *run), *run, by_depth->shape().back()}));
  };
  Value* partial = build.add(Matmul{}, {build.swap_last_axes(in_runs(build.swap_last_axes(a))), in_runs(b)});
  return build.reshape(build.add(Reduce{Reduction::sum, {std::ssize(batch)}}, {partial}),
                       node.result()->shape());
}

}  // namespace

bool split_long_sums(Graph& graph) { return rewrite(graph, sum_in_runs); }

}  // namespace kiln
