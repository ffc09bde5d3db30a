#include "kiln/ir/analysis/symbols.h"

#include <algorithm>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/sizes.h"
#include "kiln/ir/shape/dim_walk.h"

namespace kiln {
namespace {

Shape without(Shape symbols, const Shape& removed) {
  if (removed.empty()) return symbols;
  const std::unordered_set<Dim> unwanted(removed.begin(), removed.end());
  std::erase_if(symbols, [&](Dim symbol) { return unwanted.contains(symbol); });
  return symbols;
}

/// Those that have a value only within the op's body, or after the op.
Shape own_symbols(const Op& op) {
  if (const auto* repeat = op.as<Repeat>()) return joined(repeat->sizes, {repeat->index});
  return op.as<Fused>() ? Shape{Fused::start_symbol()} : defined_symbols(op);
}

/// A symbol is never defined where it has a value already, so the free ones are those that nothing defines.
class SymbolUses {
 public:
  void add(const Op& op) {
    for (const Attribute& attribute : op.attributes()) {
      for_each_dim(attribute, [&](Dim dim) { used_.add(dim); });
      if (Body* const* body = std::get_if<Body*>(&attribute.field)) add(***body);
    }
    for (const Dim symbol : own_symbols(op)) defined_.push_back(symbol);
  }

  void add(const Graph& graph) {
    for (const Value* input : graph.inputs()) used_.add(input->shape());
    for (const Node* node : graph.nodes()) add(node->op());
    for (const Check& check : graph.checks()) used_.add({check.left, check.right});
  }

  Shape free() const { return without(used_.symbols(), defined_); }

 private:
  SymbolSet used_;
  Shape defined_;
};

}  // namespace

Shape defined_symbols(const Op& op) {
  if (const auto* define = op.as<DefineSize>()) return {define->size};
  if (const auto* names = op.as<NameSizes>()) return names->sizes;
  if (const auto* call = op.as<Invoke>()) return call->sizes;
  if (const auto* conditional = op.as<Conditional>()) return conditional->sizes;
  if (const auto* repeat = op.as<Repeat>()) return repeat->sizes;
  if (const auto* loop = op.as<While>()) return loop->sizes;
  return {};
}

Shape free_symbols(const Op& op) {
  SymbolUses uses;
  uses.add(op);
  return uses.free();
}

Shape free_symbols(const Graph& graph) {
  SymbolUses uses;
  uses.add(graph);
  return uses.free();
}

void for_each_dim(const Attribute& attribute, const std::function<void(Dim&)>& visit) {
  if (Dim* const* dim = std::get_if<Dim*>(&attribute.field)) visit(**dim);
  if (Shape* const* shape = std::get_if<Shape*>(&attribute.field)) std::ranges::for_each(**shape, visit);
  if (Types* const* types = std::get_if<Types*>(&attribute.field))
    for (TensorType& type : **types) std::ranges::for_each(type.shape, visit);
}

bool mentions(Dim dim, const Shape& symbols) {
  if (symbols.empty()) return false;
  Shape found;
  dim.collect_symbols(found);
  return std::ranges::find_first_of(found, symbols) != found.end();
}

PendingChecks::PendingChecks(const Graph& graph) {
  for (const Check& check : graph.checks()) pending_.push_back(&check);
  if (pending_.empty()) return;
  for (const Node* node : graph.nodes())
    for (const Dim symbol : defined_symbols(node->op())) undefined_.push_back(symbol);
}

std::vector<const Check*> PendingChecks::take_ready(const Node* node) {
  std::vector<const Check*> ready;
  const Shape defined = node ? defined_symbols(node->op()) : Shape{};
  if (node && defined.empty()) return ready;
  undefined_ = without(std::move(undefined_), defined);
  std::erase_if(pending_, [&](const Check* check) {
    if (mentions(check->left, undefined_) || mentions(check->right, undefined_)) return false;
    ready.push_back(check);
    return true;
  });
  return ready;
}

}  // namespace kiln
