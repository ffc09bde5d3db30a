#include "kiln/capture/generation/step.h"

#include <algorithm>
#include <unordered_set>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/shape/dim_walk.h"

namespace kiln::generation {
namespace {

using namespace ops;

using Sizes = std::map<std::string, Dim>;

void bind(Sizes& sizes, Dim symbol, Dim size) {
  if (symbol.symbol_name()) sizes.emplace(*symbol.symbol_name(), size);
}

Sizes count_and_length(const Entry& step, Dim count, const Place& place) {
  Sizes sizes;
  bind(sizes, step.graph.inputs()[0]->shape()[0], count);
  bind(sizes, step.graph.inputs()[1]->shape()[0], place.position + count);
  return sizes;
}

Graph fitted(const Entry& step, const Caches& caches, Dim count, const Place& place) {
  Sizes sizes = count_and_length(step, count, place);
  for (const Value* input : part(step.graph.inputs(), 2))
    if (const auto cache = caches.find(step.input_names[input->index()]);
        cache != caches.end() && cache->second.kind() == Cache::Kind::of_source)
      bind(sizes, input->shape().end()[-2], place.source_length);
  for (const Dim symbol : all_symbols(step.graph))
    if (const std::string name = *symbol.symbol_name(); !sizes.contains(name))
      sizes[name] = Recording::current().new_symbol(name.substr(0, name.find('#')), symbol.bounds());
  return clone(step.graph, sizes);
}

/// Copies the step's nodes, and stores a cache's new rows just before that cache is first read.
class StepRecorder {
 public:
  StepRecorder(const Entry& step, const Caches& caches, const Tensor& tokens, const Place& place)
      : step_(step), caches_(caches), place_(place), graph_(fitted(step, caches, tokens.size(0), place)) {
    copies_.emplace(graph_.inputs()[0], tokens);
    copies_.emplace(graph_.inputs()[1], ones({place.position + tokens.size(0)}, DType::i64));
    for (size_t i = 1; i < graph_.outputs().size(); ++i)
      unwritten_.emplace(step.output_names[i], graph_.outputs()[i]);
  }

  Tensor record() {
    for (const Check& check : graph_.checks()) Recording::current().graph().add_check(check);
    for (const Node* node : graph_.nodes()) copy(*node);
    const Tensor logits = tensor_for(graph_.outputs().front());
    while (!unwritten_.empty()) write(std::string(unwritten_.begin()->first));
    return logits;
  }

 private:
  void copy(const Node& node) {
    if (!copied_.insert(&node).second) return;
    Tensors operands;
    for (const Value* operand : node.operands()) operands.push_back(tensor_for(operand));
    const SourceScope scope(node.source());
    const Tensors results = node.results().size() == 1 && node.op().effects().empty()
                                ? Tensors{emit(node.op(), operands)}
                                : emit_all(node.op(), operands);
    for (const Value* result : node.results()) copies_.emplace(result, results[result->index()]);
  }

  Tensor tensor_for(const Value* value) {
    if (value->producer()) copy(*value->producer());
    if (!copies_.contains(value)) copies_.emplace(value, read(value));
    return copies_.at(value);
  }

  Tensor read(const Value* input) {
    const std::string& name = step_.input_names[input->index()];
    const Cache& cache = caches_.at(name);
    const SourceScope scope(name);
    if (cache.kind() == Cache::Kind::recurrent)
      return where(from_dims({place_.position}, {}) == 0, zeros({}, input->dtype()),
                   cache.read(place_.slot, 1));
    if (unwritten_.contains(name) && can_come_first(unwritten_.at(name), input)) write(name);
    if (unwritten_.contains(name) &&
        !std::ranges::all_of(input->users(), [&](const Node* user) { return takes_old_rows(*user); }))
      refuse("the model reads this cache before it has made the new rows");
    return cache.read(place_.slot, input->shape().end()[-2]);
  }

  bool takes_old_rows(const Node& node) const {
    const auto* slice = node.as<Slice>();
    return slice && provably_at_most(slice->starts.end()[-2] + slice->shape.end()[-2], place_.position);
  }

  /// An ONNX model may also make its new rows from the old ones.
  bool can_come_first(const Value* rows, const Value* cache) const {
    std::unordered_set<const Value*> seen;
    for (std::vector open{rows}; !open.empty();) {
      const Value* value = open.back();
      open.pop_back();
      if (copies_.contains(value) || !seen.insert(value).second) continue;
      const Node* node = value->producer();
      if (value == cache || (node && !node->op().effects().empty())) return false;
      if (node) open.insert(open.end(), node->operands().begin(), node->operands().end());
    }
    return true;
  }

  void write(const std::string& name) {
    const Tensor rows = tensor_for(unwritten_.extract(name).mapped());
    const Cache& cache = caches_.at(name);
    const SourceScope scope(name);
    cache.write(place_.slot, cache.kind() == Cache::Kind::recurrent ? 0 : place_.position, rows);
  }

  const Entry& step_;
  const Caches& caches_;
  const Place& place_;
  Graph graph_;
  std::unordered_map<const Value*, Tensor> copies_;
  std::unordered_set<const Node*> copied_;
  std::map<std::string, const Value*> unwritten_;
};

}  // namespace

Dim misfit_of(const Entry& step, Dim count, const Place& place) {
  const Sizes sizes = count_and_length(step, count, place);
  Dim misfit = 0;
  for (const Check& check : step.graph.checks()) {
    SymbolSet used;
    used.add({check.left, check.right});
    if (!std::ranges::all_of(used.symbols(), [&](Dim size) { return sizes.contains(*size.symbol_name()); }))
      continue;
    const Dim excess = (check.left - check.right).substitute(sizes);
    misfit = max(misfit, check.relation == Check::Relation::equal ? max(excess, -excess) : excess);
  }
  return misfit;
}

Tensor record_step(const Entry& step, const Caches& caches, const Tensor& tokens, const Place& place) {
  return StepRecorder(step, caches, tokens, place).record();
}

}  // namespace kiln::generation
