// Each stage becomes an entry point. What it needs of earlier ones becomes its inputs: tensors as they are,
// and a symbol as the size of an empty tensor.

#include <algorithm>
#include <set>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/builder.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/sizes.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/primitives/streams.h"
#include "kiln/passes/distribution/passes.h"

namespace kiln {
namespace {

/// An output of a stage, or with stage -1 an input of the whole.
struct Origin {
  int stage;
  size_t index;
};

class Splitter {
 public:
  Splitter(const Entry& entry, const Staging& staging)
      : entry_(entry), staging_(staging), stages_(staging.count) {
    // The first stage takes every input, and so knows every free dimension.
    for (Value* input : entry.graph.inputs()) value_in(0, input);
    for (const Node* node : entry.graph.nodes()) {
      for (const Effect& effect : node->op().effects())
        if (effect.kind != Effect::Kind::read) written_.insert(effect.resource);
      if (!staging.stage_of.contains(node)) continue;
      for (const Dim symbol : defined_symbols(node->op())) symbol_stages_[symbol] = staging.stage_of.at(node);
    }
  }

  Stages run() {
    for (const Check& check : entry_.graph.checks())
      stages_[std::max(first_stage_with(check.left), first_stage_with(check.right))].graph.add_check(check);
    for (const Node* node : entry_.graph.nodes())
      if (staging_.stage_of.contains(node) && !is_free_to_repeat(*node)) place(*node);
    std::vector<Origin> outputs;
    for (Value* output : entry_.graph.outputs()) {
      const int stage = output->producer() ? staging_.stage_of.at(output->producer()) : 0;
      outputs.push_back(add_output(stage, value_in(stage, output)));
    }
    for (int stage = staging_.count - 1; stage > 0; --stage) pass_symbols_to(stage);
    return finish(outputs);
  }

 private:
  struct Stage {
    Graph graph;
    std::vector<Origin> inputs;
    Values outputs;
    std::unordered_map<const Value*, Value*> copies;
    std::optional<Dim> slot;
  };

  /// These take no work, so each stage that needs one has its own.
  bool is_free_to_repeat(const Node& node) const {
    if (const auto* read = node.as<ReadVariable>())
      return std::ranges::none_of(written_, [&](const Resource& resource) {
        return resource.may_overlap({Resource::Kind::variable, read->variable});
      });
    return node.as<Constant>() || node.as<Empty>() || is_view(node.op()) || node.as<StageCopy>();
  }

  /// A read that is repeated must keep its place before the write. Any other node can wait until it is
  /// needed.
  void place(const Node& node) {
    for (int stage = 0; stage < staging_.count; ++stage)
      if (stage == staging_.stage_of.at(&node) || (node.as<ReadVariable>() && staging_.repeats(node, stage)))
        copy(stage, node);
  }

  int first_stage_with(Dim dim) const {
    Shape symbols;
    dim.collect_symbols(symbols);
    int stage = 0;
    for (const Dim symbol : symbols)
      if (symbol_stages_.contains(symbol)) stage = std::max(stage, symbol_stages_.at(symbol));
    return stage;
  }

  void copy(int stage, const Node& node) {
    Values operands = node.operands();
    for (Value*& operand : operands) operand = value_in(stage, operand);
    const Values results = node.as<StageCopy>()
                               ? operands
                               : stages_[stage].graph.add(node.op(), operands, node.source())->results();
    for (const Value* result : node.results()) stages_[stage].copies[result] = results[result->index()];
  }

  Value* value_in(int stage, const Value* value) {
    auto& copies = stages_[stage].copies;
    const Node* producer = value->producer();
    if (!copies.contains(value) && producer &&
        (is_free_to_repeat(*producer) || staging_.repeats(*producer, stage)))
      copy(stage, *producer);
    if (copies.contains(value)) return copies.at(value);
    const int home = producer ? staging_.stage_of.at(producer) : -1;
    if (const auto depth = producer && staging_.spills ? staging_.spills(*value, home, stage) : std::nullopt)
      return copies[value] = through_spill_file(value, home, stage, *depth);
    if (!origins_.contains(value)) {
      origins_[value] = producer ? add_output(home, stages_[home].copies.at(value))
                                 : Origin{home, static_cast<size_t>(value->index())};
    }
    return copies[value] = add_input(stage, value->type(), origins_.at(value));
  }

  Value* through_spill_file(const Value* value, int from, int to, int64_t depth) {
    const std::string& source = value->producer()->source();
    const RemoteEntry entry{fmt::format("#{}, stash {}", entry_.name, stashes_++), depth,
                            slot_of(from, depth)};
    stages_[from].graph.add(RemoteStore{entry}, {stages_[from].copies.at(value)}, source);
    return stages_[to].graph.add(RemoteLoad{entry, value->dtype(), value->shape()}, {}, source)->result();
  }

  /// The entry of a stage's stashes that this element takes. They are taken in turn, round and round.
  Dim slot_of(int stage, int64_t depth) {
    std::optional<Dim>& slot = stages_[stage].slot;
    if (depth == 1 || slot) return slot.value_or(0);
    slot = Dim::symbol(fmt::format("stash_slot#{}", stage), {0, depth - 1});
    symbol_stages_[*slot] = stage;
    Graph& graph = stages_[stage].graph;
    const Builder build(graph, "stash");
    const RemoteEntry cursor{fmt::format("#{}, stash slot {}", entry_.name, stage)};
    Value* taken = build.add(RemoteLoad{cursor, DType::i64, {}});
    graph.add(DefineSize{*slot}, {taken}, "stash");
    Value* next = build.add(Fn::add, {taken, build.filled(taken->type(), 1)});
    graph.add(RemoteStore{cursor}, {build.add(Fn::rem, {next, build.filled(taken->type(), depth)})}, "stash");
    return *slot;
  }

  Value* add_input(int stage, const TensorType& type, Origin origin) {
    stages_[stage].inputs.push_back(origin);
    return stages_[stage].graph.add_input(type);
  }

  Origin add_output(int stage, Value* value) {
    stages_[stage].outputs.push_back(value);
    return {stage, stages_[stage].outputs.size() - 1};
  }

  void pass_symbols_to(int stage) {
    const Shape known = input_symbols(stages_[stage].graph);
    for (const Dim symbol : free_symbols(stages_[stage].graph)) {
      if (mentions(symbol, known)) continue;
      const int home = first_stage_with(symbol);
      Value* carrier =
          stages_[home].graph.add(Empty{DType::u8, {0, symbol}}, {}, to_string(symbol))->result();
      add_input(stage, carrier->type(), add_output(home, carrier));
    }
  }

  Stages finish(const std::vector<Origin>& outputs) {
    std::vector<size_t> first_wires{0, entry_.graph.inputs().size()};
    for (const Stage& stage : stages_) first_wires.push_back(first_wires.back() + stage.outputs.size());
    const auto wires_of = [&](const std::vector<Origin>& origins) {
      std::vector<uint32_t> wires(origins.size());
      std::ranges::transform(origins, wires.begin(),
                             [&](Origin origin) { return first_wires[origin.stage + 1] + origin.index; });
      return wires;
    };
    Stages result{.outputs = wires_of(outputs)};
    for (Stage& stage : stages_) {
      const size_t number = result.entries.size();
      Entry& entry = result.entries.emplace_back(Entry{fmt::format("{}, stage {}", entry_.name, number)});
      for (const uint32_t wire : result.inputs.emplace_back(wires_of(stage.inputs)))
        entry.input_names.push_back(fmt::format("#wire{}", wire));
      for (size_t i = 0; i < stage.outputs.size(); ++i)
        entry.output_names.push_back(fmt::format("#wire{}", first_wires[number + 1] + i));
      stage.graph.set_outputs(stage.outputs);
      entry.graph = std::move(stage.graph);
    }
    return result;
  }

  const Entry& entry_;
  const Staging& staging_;
  std::vector<Stage> stages_;
  std::unordered_map<const Value*, Origin> origins_;
  std::unordered_map<Dim, int> symbol_stages_;
  std::set<Resource> written_;
  int stashes_ = 0;
};

}  // namespace

Stages split_stages(const Entry& entry, const Staging& staging) { return Splitter(entry, staging).run(); }

}  // namespace kiln
