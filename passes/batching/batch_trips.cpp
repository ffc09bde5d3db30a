// Runs the trips of a parallel loop side by side, so that a decoder's sequences share one pass over the
// weights. The body is gone through in order. A node that is the same in every trip is made once, and one
// that has a rule in stacking.cpp is made for all trips at once. The others wait until a result or an effect
// of theirs is needed, and then run in a small loop of their own.

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/primitives/all.h"
#include "kiln/ir/shape/dim_walk.h"
#include "kiln/passes/attention/stored_keys.h"
#include "kiln/passes/batching/stacking.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Whether the value is only a way of looking at a variable, which a stack would copy.
bool looks_at_variable(const Value* value) {
  const Value* base = strip_views(value);
  return (is_widened_cache(base) ? strip_views(base->operand(0)) : base)->made_by<ReadVariable>() != nullptr;
}

bool must_run(const Node& node) {
  return node.as<WriteVariable>() || node.as<DefineSize>() || node.as<CheckIndices>();
}

class Batcher final : public Trips {
 public:
  explicit Batcher(const Node& loop)
      : op_(*loop.as<Repeat>()), body_(*op_.body), source_(loop.source()), own_symbols_{op_.index} {
    for (const Value* input : body_.inputs()) shared_[input] = flat_.add_input(input->type());
    std::ranges::copy_if(body_.checks(), std::back_inserter(checks_),
                         [&](const Check& check) { return !holds_in_every_trip(check); });
  }

  /// A graph that does what the loop does; nothing if its trips cannot be taken apart.
  std::optional<Graph> flatten() {
    if (!op_.sizes.empty() || !provably_at_most(1, op_.count) ||
        !std::ranges::all_of(body_.outputs(), [&](const Value* output) { return is_stacked(output); }))
      return std::nullopt;
    Values outputs(body_.outputs().size());
    for (const Node* node : body_.nodes()) {
      const auto output = node->results().empty() ? body_.outputs().end()
                                                  : std::ranges::find(body_.outputs(), node->result());
      if (output == body_.outputs().end())
        visit(*node);
      else
        outputs[output - body_.outputs().begin()] =
            Builder(flat_, source_).reshape(stack(node->operand(1)), node->result()->shape());
    }
    run_waiting();
    flat_.set_outputs(outputs);
    return is_possible_ && checks_.empty() && waiting_.empty() ? std::optional(std::move(flat_))
                                                               : std::nullopt;
  }

  Dim count() const override { return op_.count; }
  Dim index() const override { return op_.index; }
  bool varies(Dim size) const override { return mentions(size, own_symbols_); }
  Value* shared(const Value* value) const override {
    return shared_.contains(value) ? shared_.at(value) : nullptr;
  }

  Value* stack(const Value* value) override {
    const Builder build(flat_, source_);
    if (Value* same = shared(value)) return build.broadcast(same, joined({count()}, value->shape()));
    if (!stacks_.contains(value)) {
      run_waiting();
      Value* stack = SmallLoop(*this).giving(value);
      stacks_[value] = stack;
    }
    return stacks_.at(value);
  }

  Value* stack(Dim size) override {
    const Builder build(flat_, source_);
    const auto repeated = [&](Dim same) {
      return build.broadcast(build.add(Dims{DType::i64, {1}, {same}}), {count()});
    };
    const auto of_symbol = [&](Dim symbol) -> Value* {
      if (symbol == index()) return build.add(Iota{{count()}, {1}, 0});
      if (!varies(symbol)) return repeated(symbol);
      return definitions_.at(symbol)->as<DefineSize>() ? stack(definitions_.at(symbol)->operand(0)) : nullptr;
    };
    const auto combine = [&](DimOp op, Value* a, Value* b) -> Value* {
      static const std::map<DimOp, Fn> functions{
          {DimOp::add, Fn::add}, {DimOp::multiply, Fn::mul}, {DimOp::min, Fn::min}, {DimOp::max, Fn::max}};
      return a && b && functions.contains(op) ? build.add(functions.at(op), {a, b}) : nullptr;
    };
    return DimFold<Value*>({repeated, of_symbol, combine})(size);
  }

  Value* variable(const Value* read) override {
    run_waiting();
    note_read(*read->producer());
    return flat_.add(read->producer()->op(), {}, read->producer()->source())->result();
  }

 private:
  /// A loop over the same trips, with those nodes of the body that some effects or one value need.
  class SmallLoop {
   public:
    explicit SmallLoop(Batcher& batcher) : batcher_(batcher) {}

    void running(const std::vector<const Node*>& nodes) {
      for (const Node* node : nodes) copy(*node);
      std::erase_if(batcher_.checks_, [&](const Check& check) {
        SymbolSet used;
        used.add({check.left, check.right});
        const auto is_known = [&](Dim symbol) {
          return !batcher_.definitions_.contains(symbol) ? is_outer(symbol)
                                                         : copied_.contains(batcher_.definitions_.at(symbol));
        };
        const bool is_ready = std::ranges::all_of(used.symbols(), is_known);
        if (is_ready) body_.add_check(check);
        return is_ready;
      });
      batcher_.have_run_.insert(nodes.begin(), nodes.end());
      finish();
    }

    Value* giving(const Value* value) {
      const Shape shape = joined({batcher_.count()}, value->shape());
      Value* rows = input_for(Builder(batcher_.flat_, batcher_.source_).add(Empty{value->dtype(), shape}));
      const Builder build(body_, value->producer()->source());
      const IndexMap row =
          block_of(shape, joined({batcher_.index()}, Shape(value->rank())), joined({1}, value->shape()));
      body_.set_outputs({build.add(Update{row}, {rows, build.reshape(local(value), row.shape)})});
      return finish()->result();
    }

   private:
    bool is_outer(Dim symbol) const {
      return symbol == batcher_.index() || std::ranges::count(batcher_.outer_symbols_, symbol) > 0;
    }

    Value* input_for(Value* outer) {
      operands_.push_back(outer);
      return body_.add_input(outer->type());
    }

    Value* local(const Value* value) {
      if (const auto known = locals_.find(value); known != locals_.end()) return known->second;
      const Node* node = value->producer();
      if (Value* same = batcher_.shared(value); same && !(node && is_free(node->op())))
        return locals_[value] = input_for(same);
      if (!batcher_.stacks_.contains(value) || looks_at_variable(value)) {
        copy(*node);
        return locals_.at(value);
      }
      const Builder build(body_, node->source());
      return locals_[value] = build.reshape(
                 build.slice(input_for(batcher_.stacks_.at(value)), 0, batcher_.index(), 1), value->shape());
    }

    void copy(const Node& node) {
      if (!copied_.insert(&node).second) return;
      Op op = node.op();
      // Its limit has been checked, and may be gone by now.
      if (const auto* define = op.as<DefineSize>(); define && batcher_.have_run_.contains(&node))
        op = DefineSize{define->size, unbounded, define->meaning};
      for (const Dim symbol : free_symbols(op))
        if (batcher_.definitions_.contains(symbol)) copy(*batcher_.definitions_.at(symbol));
      Values operands;
      for (const Value* operand : node.operands()) operands.push_back(local(operand));
      if (node.as<ReadVariable>()) batcher_.note_read(node);
      if (const auto* write = node.as<WriteVariable>()) ++batcher_.writes_made_[write->variable];
      for (Value* result : body_.add(op, operands, node.source())->results())
        locals_[node.result(result->index())] = result;
    }

    Node* finish() {
      const Repeat loop{std::make_shared<Graph>(std::move(body_)), batcher_.count(), batcher_.index()};
      return batcher_.flat_.add(loop, operands_, batcher_.source_);
    }

    Batcher& batcher_;
    Graph body_;
    Values operands_;
    std::unordered_map<const Value*, Value*> locals_;
    std::unordered_set<const Node*> copied_;
  };

  bool holds_in_every_trip(const Check& check) const {
    const auto slack_in = [&](Dim trip) {
      return (check.right - check.left).substitute({{*index().symbol_name(), trip}});
    };
    return check.relation == Check::Relation::at_most &&
           check.right - check.left == slack_in(0) + (slack_in(1) - slack_in(0)) * index() &&
           provably_at_most(0, slack_in(0)) && provably_at_most(0, slack_in(count() - 1));
  }

  /// Whether the loop does nothing with a carried value but put each trip's part in it.
  bool is_stacked(const Value* output) const {
    const auto* update = output->made_by<Update>();
    if (!update || output->use_count() != 1 || output->operand(0)->producer() ||
        output->operand(0)->use_count() != 1)
      return false;
    const Dim elements = product(update->map.shape);
    IndexMap part = IndexMap::dense(update->map.shape);
    part.offset = index() * elements;
    return update->map == part && output->type().elements() == count() * elements &&
           output->operand(0)->index() < std::ssize(body_.outputs()) &&
           body_.outputs()[output->operand(0)->index()] == output;
  }

  void visit(const Node& node) {
    for (const Dim symbol : defined_symbols(node.op())) {
      own_symbols_.push_back(symbol);
      definitions_[symbol] = &node;
    }
    if (const auto* read = node.as<ReadVariable>()) writes_before_[&node] = writes_met_[read->variable];
    if (const auto* write = node.as<WriteVariable>()) ++writes_met_[write->variable];
    if (must_run(node)) return waiting_.push_back(&node);
    const auto is_harmless = [&](const Effect& effect) {
      return node.as<ReadVariable>() || effect.resource.kind == Resource::Kind::size;
    };
    const std::vector<Effect> effects = node.op().effects();
    is_possible_ &= std::ranges::all_of(effects, is_harmless);
    if (!effects.empty()) return;

    const auto varies_itself = [&](Dim size) { return varies(size); };
    if (std::ranges::all_of(node.operands(), [&](const Value* operand) { return shared(operand); }) &&
        std::ranges::none_of(free_symbols(node.op()), varies_itself)) {
      Values operands;
      for (const Value* operand : node.operands()) operands.push_back(shared(operand));
      for (Value* result : flat_.add(node.op(), operands, node.source())->results())
        shared_[node.result(result->index())] = result;
    } else if (node.results().size() == 1 && std::ranges::none_of(node.result()->shape(), varies_itself) &&
               !looks_at_variable(node.result())) {
      if (Value* stack = stack_of(Builder(flat_, node.source()), node, *this)) stacks_[node.result()] = stack;
    }
  }

  /// The effects so far, in one loop. One that only defined sizes would be dead code, and lose its checks.
  void run_waiting() {
    if (std::ranges::any_of(waiting_, [](const Node* node) { return !node->as<DefineSize>(); }))
      SmallLoop(*this).running(std::exchange(waiting_, {}));
  }

  /// A read that has waited must not have been overtaken by a write.
  void note_read(const Node& read) {
    is_possible_ &= writes_before_.at(&read) == writes_made_[read.as<ReadVariable>()->variable];
  }

  const Repeat& op_;
  const Graph& body_;
  std::string source_;
  Shape own_symbols_, outer_symbols_ = free_symbols(body_);
  std::unordered_map<Dim, const Node*> definitions_;
  std::vector<Check> checks_;  // that no loop has taken yet

  Graph flat_;
  std::unordered_map<const Value*, Value*> shared_, stacks_;
  std::vector<const Node*> waiting_;
  std::unordered_set<const Node*> have_run_;
  std::map<std::string, int> writes_met_, writes_made_;
  std::unordered_map<const Node*, int> writes_before_;
  bool is_possible_ = true;
};

void put_in_place_of(Graph& graph, Node& loop, const Graph& flat) {
  std::unordered_map<const Value*, Value*> copies;
  for (const Value* input : flat.inputs()) copies[input] = loop.operand(input->index());
  for (const Check& check : flat.checks()) graph.add_check(check);
  for (const Node* node : flat.nodes()) {
    Values operands = node->operands();
    for (Value*& operand : operands) operand = copies.at(operand);
    for (Value* result : graph.add(node->op(), operands, node->source(), &loop)->results())
      copies[node->result(result->index())] = result;
  }
  for (Value* result : loop.results())
    if (result->use_count() > 0) graph.replace(result, copies.at(flat.outputs()[result->index()]));
  if (!loop.is_erased()) graph.erase(&loop);
}

}  // namespace

bool batch_trips(Graph& graph) {
  bool changed = false;
  for (Node* node : graph.snapshot()) {
    if (node->is_erased() || !node->as<Repeat>() || !node->as<Repeat>()->is_parallel) continue;
    const std::optional<Graph> flat = Batcher(*node).flatten();
    if (flat) put_in_place_of(graph, *node, *flat);
    changed |= flat.has_value();
  }
  return changed;
}

}  // namespace kiln
