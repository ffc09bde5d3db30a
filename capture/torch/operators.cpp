#include "kiln/capture/torch/operators.h"

#include <algorithm>

#include "kiln/capture/autodiff/unknown_gradient.h"
#include "kiln/capture/import_errors.h"
#include "kiln/capture/torch/control_flow.h"
#include "kiln/capture/torch/gradient_rules.h"

namespace kiln::torch {
namespace {

using Table = std::map<std::string_view, Operator>;

Table table_of(std::initializer_list<Operators (*)()> families) {
  Table table;
  for (const auto family : families)
    for (const Operator& row : family())
      for (size_t start = 0, end = 0; start < row.names.size(); start = end + 1) {
        end = std::min(row.names.find(' ', start), row.names.size());
        table.emplace(row.names.substr(start, end - start), row);
      }
  return table;
}

std::optional<Match> look_up(const std::string& name, bool is_complex, bool is_in_place) {
  static const Table real =
      table_of({activation_operators,  attention_operators,  counting_operators,       creation_operators,
                elementwise_operators, indexing_operators,   linear_algebra_operators, loss_operators,
                network_operators,     random_operators,     recurrent_operators,      reduction_operators,
                sampling_operators,    scattering_operators, shape_operators,          solver_operators,
                sorting_operators,     special_operators,    view_operators,           window_operators});
  static const Table complex = table_of({complex_operators, fourier_operators});
  const bool by_parts = is_complex && goes_by_parts(name);
  const Table& table = is_complex && !by_parts ? complex : real;
  return table.contains(name) ? std::optional(Match{&table.at(name), is_in_place, by_parts}) : std::nullopt;
}

/// The Python package's mark for a backward pass that it cannot trace.
Results unknown_gradient(Call& call) {
  return autodiff::with_unknown_gradient(call.tensors("results"), call.tensors("arguments"),
                                         call.text("reason"));
}

void find_unsupported(const FxGraph& graph, UnsupportedOperators& found) {
  for (const FxNode& node : graph.nodes) {
    for (const auto& [name, argument] : node.arguments)
      if (const auto* inner = argument.as<Argument::Subgraph>()) find_unsupported(**inner, found);
    if (only_computes_sizes(node) || region_of(node) || is_control_flow(node) || find_operator(node) ||
        starts_gradient_rule(node) || ends_gradient_rule(node))
      continue;
    found.add(node.target + (node.is_complex ? " of complex tensors" : ""), node.source);
  }
}

}  // namespace

std::optional<Match> find_operator(const FxNode& node) {
  static const Operator unknown{"", unknown_gradient};
  if (node.target == "kiln.unknown_gradient.default") return Match{&unknown, false, false};
  constexpr std::string_view prefix = "aten.";
  if (!node.target.starts_with(prefix)) return std::nullopt;
  std::string name = node.target.substr(prefix.size(), node.target.rfind('.') - prefix.size());
  if (const auto match = look_up(name, node.is_complex, false)) return match;
  // The in-place forms of add and __and__ are add_ and __iand__.
  if (!name.ends_with('_')) return std::nullopt;
  name.erase(name.starts_with("__i") ? 2 : name.size() - 1, 1);
  return look_up(name, node.is_complex, true);
}

bool only_computes_sizes(const FxNode& node) {
  const auto starts_target = [&](std::string_view prefix) { return node.target.starts_with(prefix); };
  const auto prefixes = {"_operator.", "builtins.", "math.", "torch.sym_", "torch._sym_", "aten.sym_"};
  return std::ranges::any_of(prefixes, starts_target) && node.results.size() == 1 &&
         !node.results[0].as<TensorName>();
}

const FxGraph* region_of(const FxNode& node) {
  const auto argument = [&](size_t i) {
    return i < node.arguments.size() ? node.arguments[i].second : Argument{};
  };
  Argument graph;
  if (node.target == "higher_order.wrap_with_set_grad_enabled") graph = argument(1);
  if (const Argument enabled = argument(2);
      node.target == "higher_order.wrap_with_autocast" && enabled.as<bool>() && !*enabled.as<bool>())
    graph = argument(4);
  return graph.as<Argument::Subgraph>() ? graph.as<Argument::Subgraph>()->get() : nullptr;
}

void expect_supported(const FxGraph& graph) {
  UnsupportedOperators unsupported;
  find_unsupported(graph, unsupported);
  if (const std::string list = unsupported.text(); !list.empty())
    fail("unsupported PyTorch operators: {}", list);
}

}  // namespace kiln::torch
