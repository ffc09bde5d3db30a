#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

#include "kiln/ir/analysis/feeds.h"
#include "kiln/ir/analysis/remote_buffers.h"
#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/module.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/elementwise.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/gradients.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/replicas.h"
#include "kiln/ir/primitives/scatter.h"
#include "kiln/ir/primitives/sizes.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/shape/dim_walk.h"
#include "kiln/support/limits.h"

namespace kiln {
namespace {

void verify_unique(const std::vector<std::string>& names, std::string_view what) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    // The loader's names are C strings.
    if (name.find('\0') != std::string::npos)
      fail("one of the {} has a NUL in its name, after '{}'", what, name.c_str());
    if (!seen.insert(name).second) fail("two {} are named '{}'", what, name);
  }
}

void verify_node_count(const Graph& graph) {
  int64_t count = 0;
  for_each_node(graph, [&](const Node&) {
    if (++count > most_nodes) fail("a graph may have at most {} nodes, with those of its bodies", most_nodes);
  });
}

void verify_variable_use(const Module& module, const Node& node, const std::string& name,
                         const TensorType& type) {
  const auto variable = std::ranges::find(module.variables, name, &Variable::name);
  if (variable == module.variables.end()) fail("{}: there is no variable '{}'", node.source(), name);
  if (variable->initial.type() != type)
    fail("{}: variable '{}' is {}, not {}", node.source(), name, variable->initial.type(), type);
}

/// Narrow types and blocks are for storage: they are moved and converted, and nothing else.
void verify_arithmetic(const Node& node) {
  const auto* elementwise = node.as<Elementwise>();
  const bool computes = elementwise          ? elementwise->fn != Fn::select
                        : node.as<Scatter>() ? node.as<Scatter>()->combines
                                             : is_anchor(node.op()) && !node.as<Pack>();
  for (const Value* operand : node.operands())
    if (const DType dtype = operand->dtype(); computes && !is_arithmetic(dtype))
      fail("{}: {} is not defined for {}; {} it first", node.source(), node.op().name(), dtype,
           is_block(dtype) ? "dequantize" : "cast");
}

void verify_graph(const Module& module, const Graph& graph) {
  std::unordered_set<const Value*> defined(graph.inputs().begin(), graph.inputs().end());
  const auto all_defined = [&](const Values& values) {
    return std::ranges::all_of(values, [&](const Value* value) { return defined.contains(value); });
  };
  for (const Node* node : graph.nodes()) {
    if (!all_defined(node->operands()))
      fail("{}: {} uses a value that is not defined before it", node->source(), node->op().name());
    Inference inference{types_of(node->operands())};
    if (!std::ranges::equal(node->op().infer(inference), node->results(), {}, {}, &Value::type))
      fail("{}: the results of {} do not have the types that it gives", node->source(), node->op().name());
    defined.insert(node->results().begin(), node->results().end());
    verify_arithmetic(*node);

    if (const auto* read = node->as<ReadVariable>())
      verify_variable_use(module, *node, read->variable, node->result()->type());
    if (const auto* write = node->as<WriteVariable>())
      verify_variable_use(module, *node, write->variable, node->operand(0)->type());
    if (const auto* loss = node->as<TrainingLoss>()) {
      verify_variable_use(module, *node, loss->counter, {DType::i64, {}});
      if (loss->accumulate < 1 || loss->accumulate > INT32_MAX)
        fail("{}: cannot accumulate {} runs", node->source(), loss->accumulate);
    }
    for (const Attribute& attribute : node->op().attributes())
      if (Body* const* body = std::get_if<Body*>(&attribute.field)) verify_graph(module, ***body);
  }
  if (!all_defined(graph.outputs())) fail("an output is not defined in its graph");
}

/// Checks that each symbol has its value before it is used, and gets only one.
class SymbolScope {
 public:
  SymbolScope(const Shape& known, const std::string& entry)
      : known_(known.begin(), known.end()), entry_(entry) {}

  void verify(const Graph& graph) {
    for (const Value* input : graph.inputs()) use(input->shape());
    for (const Node* node : graph.nodes()) verify(*node);
    for (const Check& check : graph.checks()) use({check.left, check.right});
  }

 private:
  void verify(const Node& node) {
    const Op& op = node.op();
    const Shape defined = defined_symbols(op);
    Shape inside = is_loop(op) ? defined : Shape{};
    if (const auto* repeat = op.as<Repeat>()) {
      use({repeat->count});
      inside.push_back(repeat->index);
    }
    for (const Body& body : bodies_of(op)) {
      SymbolScope inner = *this;
      inner.define(node, inside);
      inner.verify(*body);
    }
    if (op.as<Fused>() || op.as<WithGradient>() || op.as<DefineSize>() || op.as<NameSizes>())
      use(free_symbols(op));
    else if (!is_control_flow(op))
      for (const Attribute& attribute : op.attributes())
        for_each_dim(attribute, [&](Dim dim) { use({dim}); });
    define(node, defined);
    if (is_control_flow(op))
      for (const Value* result : node.results()) use(result->shape());
  }

  void use(const Shape& dims) {
    size_t next = used_.symbols().size();
    for (used_.add(dims); next < used_.symbols().size(); ++next)
      if (const Dim symbol = used_.symbols()[next]; !known_.contains(symbol))
        fail("dimension {} is not the size of an axis of any input of '{}', and no earlier node defines it",
             symbol, entry_);
  }

  void define(const Node& node, const Shape& symbols) {
    for (const Dim symbol : symbols)
      if (!known_.insert(symbol).second) fail("{}: {} already has a value", node.source(), symbol);
  }

  std::unordered_set<Dim> known_;
  SymbolSet used_;
  std::string_view entry_;
};

void verify_entry(const Module& module, const Entry& entry) {
  const Graph& graph = entry.graph;
  verify_node_count(graph);
  if (entry.input_names.size() != graph.inputs().size() ||
      entry.output_names.size() != graph.outputs().size())
    fail("entry '{}' does not have one name for each input and output", entry.name);
  std::vector<std::string> inputs = entry.input_names, outputs = entry.output_names;
  for (const Feed& feed : feeds_of(graph)) (feed.is_outfeed ? outputs : inputs).push_back(feed.name);
  verify_unique(inputs, "inputs");
  verify_unique(outputs, "outputs");
  for (const Value* input : graph.inputs())
    if (std::ranges::any_of(input->shape(), [](Dim size) { return size.bounds().max < 0; }))
      fail("input '{}' has a negative size: {}", entry.input_names[input->index()], input->type());

  std::vector<std::string> names;
  for (const Dim symbol : all_symbols(graph)) names.push_back(*symbol.symbol_name());
  verify_unique(names, "dimensions with different bounds");
  SymbolScope(joined(input_symbols(graph), {replica_count_symbol()}), entry.name).verify(graph);
  verify_graph(module, graph);
}

template <class Named>
std::vector<std::string> names_of(const std::vector<Named>& items) {
  std::vector<std::string> names(items.size());
  std::ranges::transform(items, names.begin(), &Named::name);
  return names;
}

}  // namespace

void verify(const Module& module) {
  if (module.entries.empty()) fail("the module has no entry point");
  verify_unique(names_of(module.entries), "entry points");
  verify_unique(names_of(module.variables), "variables");
  for (const Variable& variable : module.variables)
    if (variable.whole && (!is_static(*variable.whole) || std::ranges::any_of(*variable.whole, [](Dim size) {
          return size.constant() < 0;
        })))
      fail("variable '{}' cannot be part of {}", variable.name, to_string(*variable.whole));
  const auto keys = std::views::keys(module.metadata);
  verify_unique({keys.begin(), keys.end()}, "keys of the metadata");
  for (const Entry& entry : module.entries) verify_entry(module, entry);
  remote_buffers_of(module);
}

}  // namespace kiln
