#include "kiln/ir/analysis/failure.h"

#include <algorithm>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/custom.h"
#include "kiln/ir/primitives/elementwise.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/scatter.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/primitives/streams.h"
#include "kiln/support/state_names.h"

namespace kiln {
namespace {

bool is_never_zero(const Value* value) {
  const Value* base = strip_views(value);
  if (const auto* dims = base->made_by<Dims>())
    return std::ranges::all_of(dims->values, [](Dim dim) { return provably_different(dim, 0); });
  if (const auto* iota = base->made_by<Iota>())
    return provably_at_most(1, iota->offset) &&
           std::ranges::all_of(iota->strides, [](Dim stride) { return provably_at_most(0, stride); });
  const auto* constant = base->made_by<Constant>();
  return constant && std::ranges::count(constant->value.array().values<int64_t>(), 0) == 0;
}

bool any_can_fail(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return can_fail(*node); });
}

}  // namespace

bool may_divide_by_zero(const Node& node) {
  const auto* call = node.as<Elementwise>();
  return call && (call->fn == Fn::div || call->fn == Fn::rem) && !is_float(node.result()->dtype()) &&
         !is_never_zero(node.operand(1));
}

bool can_fail(const Node& node) {
  const Op& op = node.op();
  if (const auto* gather = op.as<Gather>()) return !gather->in_range;
  if (const auto* scatter = op.as<Scatter>()) return !scatter->in_range;
  if (const auto* fetch = op.as<FetchRows>()) return !fetch->in_range;
  if (const auto* kernel = op.as<Fused>()) return any_can_fail(*kernel->body);
  if (op.as<CheckIndices>() || op.as<Custom>() || op.as<HostLoad>() || op.as<HostStore>() || is_loop(op) ||
      may_divide_by_zero(node) || !defined_symbols(op).empty())
    return true;
  return std::ranges::any_of(bodies_of(op),
                             [](const Body& body) { return !body->checks().empty() || any_can_fail(*body); });
}

bool changes_state(const Effect& effect) {
  const auto& [kind, name] = effect.resource;
  return effect.kind != Effect::Kind::read && !name.empty() &&
         (kind == Resource::Kind::variable ||
          (kind == Resource::Kind::remote_buffer && !is_spill_buffer(name)));
}

bool writes_large_state(const Node& node) {
  if (std::ranges::none_of(node.op().effects(), changes_state)) return false;
  if (node.as<WriteVariable>() || node.as<RemoteStore>())
    return !provably_at_most(node.operand(0)->type().bytes(), largest_small_write);
  return std::ranges::any_of(bodies_of(node.op()), [](const Body& body) {
    return std::ranges::any_of(body->nodes(), [](const Node* inner) { return writes_large_state(*inner); });
  });
}

}  // namespace kiln
