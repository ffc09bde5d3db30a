// A value *varies* if replicas may hold different ones. They agree on their collectives as long as nothing
// that varies decides whether one runs, or how large it is.

#include <algorithm>
#include <set>
#include <unordered_set>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/custom.h"
#include "kiln/ir/primitives/replicas.h"
#include "kiln/ir/primitives/streams.h"
#include "kiln/passes/distribution/passes.h"

namespace kiln {
namespace {

using Flags = std::vector<bool>;

bool any(const Flags& flags) { return std::find(flags.begin(), flags.end(), true) != flags.end(); }

class Variation {
 public:
  explicit Variation(int replicas) : replicas_(replicas) {}

  /// Gives which outputs vary. `control` is the branch or loop around the graph on which replicas may
  /// disagree.
  Flags visit(const Graph& graph, const Flags& inputs, const Node* control) {
    std::unordered_set<const Value*> varying;
    const auto note = [&](const Values& values, const Flags& flags) {
      for (size_t i = 0; i < values.size(); ++i)
        if (flags[i]) varying.insert(values[i]);
    };
    const auto flags_of = [&](const Values& values) {
      Flags flags;
      for (const Value* value : values) flags.push_back(varying.contains(value) || size_varies(value));
      return flags;
    };
    note(graph.inputs(), inputs);
    for (const Node* node : graph.nodes()) {
      const Flags operands = flags_of(node->operands());
      note(node->results(), is_control_flow(node->op()) ? visit_bodies(*node, operands, control)
                                                        : visit_node(*node, operands, control));
    }
    return flags_of(graph.outputs());
  }

  /// Grows until nothing more is found to vary.
  size_t findings() const { return symbols_.size() + state_.size(); }

 private:
  bool size_varies(const Value* value) const {
    return std::ranges::any_of(value->shape(), [&](Dim size) { return mentions(size, symbols_); });
  }

  void add_symbol(Dim symbol) {
    if (!mentions(symbol, symbols_)) symbols_.push_back(symbol);
  }

  Flags visit_node(const Node& node, const Flags& operands, const Node* control) {
    const auto* exchange = node.as<Exchange>();
    if (control && (exchange || node.as<HostLoad>() || node.as<HostStore>()))
      fail("{}: replicas may disagree on whether this {} runs, since they may on the {} at {}", node.source(),
           exchange ? "collective" : node.op().name(), control->op().name(), control->source());
    if (exchange &&
        std::ranges::any_of(node.operands(), [&](const Value* operand) { return size_varies(operand); }))
      fail("{}: replicas may disagree on the size of this collective", node.source());
    if (exchange) return Flags(operands.size(), exchange->scatters || exchange->group_size != replicas_);

    const std::vector<Effect> effects = node.op().effects();
    bool varies =
        any(operands) || node.as<ReplicaIndex>() || (node.as<Custom>() && !effects.empty()) ||
        std::ranges::any_of(free_symbols(node.op()), [&](Dim symbol) { return mentions(symbol, symbols_); });
    for (const Effect& effect : effects) {
      if (effect.resource.kind != Resource::Kind::variable &&
          effect.resource.kind != Resource::Kind::remote_buffer)
        continue;
      if (effect.kind == Effect::Kind::read)
        varies = varies || state_.contains(effect.resource);
      else if (varies || control)
        state_.insert(effect.resource);
    }
    if (varies) std::ranges::for_each(defined_symbols(node.op()), [&](Dim symbol) { add_symbol(symbol); });
    return Flags(node.results().size(), varies);
  }

  Flags visit_bodies(const Node& node, Flags operands, const Node* control) {
    const auto* repeat = node.as<Repeat>();
    Flags results(node.results().size());
    for (bool has_changed = true; has_changed;) {
      const bool disagree = repeat ? mentions(repeat->count, symbols_) : !node.as<Invoke>() && operands[0];
      if (disagree) results.assign(results.size(), true);
      for (const Body& body : bodies_of(node.op())) {
        const Flags outputs = visit(*body, operands, disagree ? &node : control);
        for (size_t i = 0; i < results.size(); ++i) results[i] = results[i] || outputs[i];
        for (const VaryingAxis& axis : varying_axes(node))
          if (disagree || size_varies(body->outputs()[axis.result]) ||
              (is_loop(node.op()) && size_varies(node.operand(axis.result))))
            add_symbol(axis.symbol);
      }
      has_changed = false;
      for (size_t i = 0; i < results.size() && is_loop(node.op()); ++i) {
        has_changed = has_changed || (results[i] && !operands[i]);
        results[i] = operands[i] = results[i] || operands[i];
      }
    }
    return results;
  }

  const int replicas_;
  Shape symbols_;
  std::set<Resource> state_;
};

bool only_reads_state(const Graph& graph) {
  bool only_reads = true;
  for_each_node(graph, [&](const Node& node) {
    for (const Effect& effect : node.op().effects())
      only_reads = only_reads && effect != asks_replicas &&
                   (effect.kind == Effect::Kind::read || effect.resource.kind == Resource::Kind::size ||
                    effect.resource.kind == Resource::Kind::console || effect.resource.name == "#code");
  });
  return only_reads;
}

}  // namespace

std::vector<bool> check_replicas_agree(const Module& module, int replicas) {
  Variation variation(replicas);
  Flags is_independent;
  size_t findings = 0;
  do {
    findings = variation.findings();
    is_independent.clear();
    for (const Entry& entry : module.entries) {
      const Flags outputs = variation.visit(entry.graph, Flags(entry.graph.inputs().size()), nullptr);
      is_independent.push_back(!any(outputs) && only_reads_state(entry.graph));
    }
  } while (variation.findings() > findings);
  return is_independent;
}

}  // namespace kiln
