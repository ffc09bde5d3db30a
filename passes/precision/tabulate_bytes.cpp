// A quantised activation, such as a sigmoid, SiLU or GELU, leads from bytes through floats to bytes. It can
// meet only 256 numbers, so it is computed for each of them here, and looked up as the model runs.

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/primitives/tabulated.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// How a value follows, element by element, from one tensor of bytes and nothing else.
struct Origin {
  Value* bytes;
  int cost;  // along the longest way from there
};

/// A lookup costs about as much as requantizing twice, or as one function that takes a polynomial.
constexpr int lookup_cost = 2;

int cost_of(const Node& node) {
  const auto* call = node.as<Elementwise>();
  if (!call) return 0;
  if (call->fn == Fn::round) return 1;
  constexpr std::array polynomials{Fn::exp, Fn::log, Fn::tanh, Fn::sigmoid,
                                   Fn::erf, Fn::pow, Fn::sin,  Fn::cos};
  return std::ranges::count(polynomials, call->fn) > 0 ? lookup_cost : 0;
}

using Origins = std::unordered_map<const Value*, Origin>;

std::optional<Origin> origin_of(const Node& node, const Origins& origins) {
  if (!(node.as<Elementwise>() || node.as<Cast>()) || can_fail(node)) return std::nullopt;
  Origin origin{nullptr, 0};
  for (Value* operand : node.operands()) {
    if (known_scalar(operand)) continue;
    const auto found = origins.find(operand);
    if (found == origins.end() && !is_byte(operand->dtype())) return std::nullopt;
    const Origin own = found == origins.end() ? Origin{operand, 0} : found->second;
    if (origin.bytes && origin.bytes != own.bytes) return std::nullopt;
    origin = {own.bytes, std::max(origin.cost, own.cost)};
  }
  return origin.bytes ? std::optional(Origin{origin.bytes, origin.cost + cost_of(node)}) : std::nullopt;
}

/// What `value` is for each of the 256 bytes, given that of the bytes themselves among `known`.
Array entries_of(const Value* value, std::unordered_map<const Value*, Array>& known) {
  if (const auto found = known.find(value); found != known.end()) return found->second;
  if (const auto scalar = known_scalar(value)) return read_strided(*scalar, {{Tabulated::entries}, {0}, 0});
  std::vector<Array> operands;
  for (const Value* operand : value->producer()->operands()) operands.push_back(entries_of(operand, known));
  const TensorType type{value->dtype(), {Tabulated::entries}};
  return known.emplace(value, evaluate_node(value->producer()->op(), operands, type)).first->second;
}

Tabulated table_for(const Value* result, const Value* bytes) {
  Array all(bytes->dtype(), {Tabulated::entries});
  for (int i = 0; i < Tabulated::entries; ++i) all.writable_bytes()[i] = static_cast<std::byte>(i);
  std::unordered_map<const Value*, Array> known{{bytes, all}};
  const Array entries = entries_of(result, known);
  Tabulated function{result->dtype(), {}};
  for (const std::byte entry : entries.bytes()) function.table.push_back(std::to_integer<int64_t>(entry));
  return function;
}

}  // namespace

bool tabulate_bytes(Graph& graph) {
  Origins origins;
  for (const Node* node : graph.nodes())
    if (const auto origin = origin_of(*node, origins)) origins.emplace(node->result(), *origin);

  // Bytes that only lead to other tables need none of their own, so the last come first.
  bool changed = false;
  for (Node* node : graph.snapshot() | std::views::reverse) {
    if (node->is_erased() || node->results().size() != 1 || !is_byte(node->result()->dtype())) continue;
    const auto found = origins.find(node->result());
    if (found == origins.end() || found->second.cost < lookup_cost) continue;
    Value* bytes = found->second.bytes;
    graph.replace(node->result(), Builder(graph, *node).add(table_for(node->result(), bytes), {bytes}));
    changed = true;
  }
  return changed;
}

}  // namespace kiln
