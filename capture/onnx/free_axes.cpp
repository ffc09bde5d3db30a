#include "kiln/capture/onnx/free_axes.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/shape/dim_walk.h"
#include "kiln/support/dimension_names.h"

namespace kiln::onnx {
namespace {

/// A loop is taken to run, but not a branch.
void for_each_equation(const Graph& graph, const std::function<void(const Check&)>& visit) {
  for (const Check& check : graph.checks())
    if (check.relation == Check::Relation::equal) visit(check);
  for (const Node* node : graph.nodes())
    if (is_loop(node->op())) for_each_equation(*bodies_of(node->op())[0], visit);
}

}  // namespace

std::optional<std::string> free_dimension(const ValueInfoProto& input, size_t axis) {
  const ValueInfoProto::Dimension size = input.shape ? (*input.shape)[axis] : ValueInfoProto::Dimension();
  if (const auto* fixed = std::get_if<int64_t>(&size); fixed && *fixed >= 0) return std::nullopt;
  const auto* name = std::get_if<std::string_view>(&size);
  // Exporters write these for any number of axes that have nothing to do with one another.
  const bool is_named =
      name && !name->empty() && *name != "?" && *name != "*" && *name != "None" && *name != "-1";
  return is_named ? std::string(*name) : fmt::format("{}_dim{}", input.name, axis);
}

Dim FreeAxes::symbol(const std::string& name, size_t number) const {
  return Dim::symbol(namesake(name, number), bounds_.contains(name) ? bounds_.at(name) : Bounds{});
}

Dim FreeAxes::next_symbol(const std::string& name) {
  if (next_) return axes_.at((*next_)++).symbol;
  return axes_.emplace_back(Axis{name, symbol(name, ++counts_[name])}).symbol;
}

void FreeAxes::observe(const Graph& graph, const GraphProto* branch) {
  if (!next_ && counts_.size() < axes_.size()) find_ties(graph, ties_[branch]);
}

/// An equation ties the axes in it if it would hold by itself, were they one. Two that would then be the same
/// tie theirs through any symbol that they share, as `past~2 + n == total` does with `past + n == total`.
void FreeAxes::find_ties(const Graph& graph, std::vector<Tie>& ties) const {
  std::unordered_map<Dim, size_t> numbers;
  std::map<std::string, Dim> by_name;
  for (size_t i = 0; i < axes_.size(); ++i) {
    if (axes_[i].symbol.is_constant()) continue;
    numbers.emplace(axes_[i].symbol, i);
    by_name[*axes_[i].symbol.symbol_name()] = symbol(axes_[i].name, 1);
  }
  const auto tie_namesakes = [&](const Shape& symbols) {
    std::map<std::string_view, size_t> firsts;
    for (const Dim each : symbols)
      if (const auto found = numbers.find(each); found != numbers.end())
        ties.emplace_back(firsts.emplace(axes_[found->second].name, found->second).first->second,
                          found->second);
  };
  DimFold<Dim> as_named = substitution(by_name);
  std::unordered_map<Dim, Shape> earlier;
  for_each_equation(graph, [&](const Check& check) {
    SymbolSet found;
    found.add({check.left, check.right});
    const Shape& symbols = found.symbols();
    const Dim difference = as_named(check.left) - as_named(check.right);
    if (difference == 0) return tie_namesakes(symbols);
    const auto [other, is_first] = earlier.emplace(difference, symbols);
    if (!is_first && std::ranges::find_first_of(symbols, other->second) != symbols.end())
      tie_namesakes(joined(symbols, other->second));
  });
}

std::vector<size_t> FreeAxes::leaders(const std::vector<Tie>& ties) const {
  std::vector<size_t> leader(axes_.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](size_t axis) {
    while (leader[axis] != axis) axis = leader[axis] = leader[leader[axis]];
    return axis;
  };
  for (const auto& [a, b] : ties) {
    const size_t first = find(a), second = find(b);
    leader[std::max(first, second)] = std::min(first, second);
  }
  for (size_t axis = 0; axis < leader.size(); ++axis) leader[axis] = find(axis);
  return leader;
}

bool FreeAxes::apply_ties() {
  if (next_) return false;
  next_ = 0;
  const std::vector<size_t> leader = leaders(ties_[nullptr]);
  counts_.clear();
  for (size_t i = 0; i < axes_.size(); ++i)
    axes_[i].symbol =
        leader[i] == i ? symbol(axes_[i].name, ++counts_[axes_[i].name]) : axes_[leader[i]].symbol;
  const auto joins_two = [](const Tie& tie) { return tie.first != tie.second; };
  return std::ranges::any_of(ties_,
                             [&](const auto& place) { return std::ranges::any_of(place.second, joins_two); });
}

bool FreeAxes::trust_names() {
  next_ = 0;
  bool has_changed = false;
  for (Axis& axis : axes_)
    has_changed |= std::exchange(axis.symbol, symbol(axis.name, 1)) != symbol(axis.name, 1);
  return has_changed;
}

std::vector<std::pair<Dim, Dim>> FreeAxes::ties_in(const GraphProto& branch) const {
  std::vector<std::pair<Dim, Dim>> tied;
  if (!next_ || !ties_.contains(&branch) || !ties_.contains(nullptr)) return tied;
  const std::vector<size_t> leader = leaders(joined(ties_.at(nullptr), ties_.at(&branch)));
  for (size_t i = 0; i < axes_.size(); ++i)
    if (const std::pair pair(axes_[i].symbol, axes_[leader[i]].symbol);
        pair.first != pair.second && std::ranges::count(tied, pair) == 0)
      tied.push_back(pair);
  return tied;
}

}  // namespace kiln::onnx
