// The proof goes backwards from the outputs. Each value is needed either by the rows of the dimension, or
// whole, and then must have nothing to do with it.

#include "kiln/ir/slices/independence.h"

#include <algorithm>
#include <ranges>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/module.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/slices/needs.h"

namespace kiln {
namespace {

/// How a value is needed: by `scale` rows of a cut for each position of the dimension, or else whole.
struct Use {
  std::optional<Cut> cut;
  int64_t scale = 1;
  bool operator==(const Use&) const = default;
};

class Proof {
 public:
  explicit Proof(Dim dimension) : dimension_(dimension) {}

  /// Whether each of the graph's outputs that has the dimension as an axis is independent along it, and each
  /// other has nothing to do with it.
  bool holds_for(const Graph& graph) {
    if (!use_as_typed(graph.outputs())) return false;
    for (const Node* node : graph.nodes() | std::views::reverse)
      if (!holds_for(*node)) return false;
    return std::ranges::all_of(graph.inputs(), [&](const Value* input) { return is_used_as_typed(input); });
  }

  /// Nothing unless the dimension is one whole axis, or is not there at all.
  std::optional<Use> use_of(const Shape& shape) const {
    const auto mentioning =
        std::ranges::count_if(shape, [&](Dim size) { return mentions(size, {dimension_}); });
    if (mentioning == 0) return Use{};
    const int64_t axis = std::ranges::find(shape, dimension_) - shape.begin();
    return mentioning == 1 && axis < std::ssize(shape) ? std::optional(Use{Cut{axis}}) : std::nullopt;
  }

 private:
  void add(const Value* value, const Use& use) {
    if (std::ranges::count(uses_[value], use) == 0) uses_[value].push_back(use);
  }

  bool use_as_typed(const Values& values) {
    return std::ranges::all_of(values, [&](const Value* value) {
      const auto use = use_of(value->shape());
      if (use) add(value, *use);
      return use.has_value();
    });
  }

  bool is_used_as_typed(const Value* value) {
    const auto typed = use_of(value->shape());
    return typed && std::ranges::all_of(uses_[value], [&](const Use& use) { return use == *typed; });
  }

  bool holds_for(const Node& node) {
    // A size that depends on data is the same for all positions only if nothing of theirs goes into it.
    const auto is_definition = [](const Effect& effect) {
      return effect.resource.kind == Resource::Kind::size;
    };
    if (!std::ranges::all_of(node.op().effects(), is_definition)) return false;
    if (is_control_flow(node.op())) return holds_for_bodies(node);
    if (node.results().size() != 1) return is_unconcerned(node);
    const std::vector<Use> uses = uses_[node.result()];
    return std::ranges::all_of(uses, [&](const Use& use) {
      return use.cut ? holds_by_rows(node, *use.cut, use.scale) : is_unconcerned(node);
    });
  }

  bool is_unconcerned(const Node& node) {
    for (const Value* operand : node.operands()) add(operand, {});
    return std::ranges::count(free_symbols(node.op()), dimension_) == 0;
  }

  bool holds_for_bodies(const Node& node) {
    const auto* repeat = node.as<Repeat>();
    return !(repeat && mentions(repeat->count, {dimension_})) && use_as_typed(node.operands()) &&
           std::ranges::all_of(node.results(),
                               [&](const Value* result) { return is_used_as_typed(result); }) &&
           std::ranges::all_of(bodies_of(node.op()),
                               [&](const Body& body) { return Proof(dimension_).holds_for(*body); });
  }

  /// Builds a slice at any position, which must then speak neither of that position nor of the whole size.
  bool holds_by_rows(const Node& node, const Cut& cut, int64_t scale) {
    const auto rule = rule_for_result(node, cut);
    if (!rule || cut.rows_in(node.result()->shape()) != dimension_ * scale) return false;
    const Dim start = Dim::symbol("#first"), count = Dim::symbol("#count");
    Graph graph;
    SliceOf slice{{start * scale, count * scale}, cut.with_rows(node.result()->shape(), count * scale)};
    for (size_t i = 0; i < node.operands().size(); ++i) {
      const std::optional<Need>& need = rule->needs[i];
      if (need && (!need->is_exact() || scale % need->divisor != 0)) return false;
      const Use use = need ? Use{need->cut, scale / need->divisor * need->stride} : Use{};
      add(node.operand(i), use);
      TensorType type = node.operand(i)->type();
      if (need) type.shape = need->cut.with_rows(type.shape, count * use.scale);
      slice.operands.push_back({graph.add_input(type), {start * use.scale, count * use.scale}});
    }
    graph.set_outputs({rule->build(Builder(graph, ""), slice)});
    return std::ranges::none_of(free_symbols(graph),
                                [&](Dim symbol) { return symbol == start || symbol == dimension_; });
  }

  const Dim dimension_;
  std::unordered_map<const Value*, std::vector<Use>> uses_;
};

}  // namespace

std::optional<Dim> independent_dimension(const Graph& entry) {
  Shape dimensions = input_symbols(entry);
  std::ranges::stable_partition(
      dimensions, [](Dim each) { return each.symbol_name()->find("batch") != std::string::npos; });
  for (const Dim dimension : dimensions) {
    Proof proof(dimension);
    const auto has_it = [&](const Value* output) {
      return std::ranges::count(output->shape(), dimension) > 0;
    };
    if (!entry.outputs().empty() && std::ranges::all_of(entry.outputs(), has_it) && proof.holds_for(entry))
      return dimension;
  }
  return std::nullopt;
}

}  // namespace kiln
