#include "kiln/ir/analysis/symbols.h"

#include <algorithm>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/sizes.h"

namespace kiln {
namespace {

Shape without(Shape symbols, const Shape& removed) {
  std::erase_if(symbols, [&](Dim symbol) { return std::ranges::count(removed, symbol) > 0; });
  return symbols;
}

void collect(const Shape& dims, Shape& found) {
  for (const Dim dim : dims) dim.collect_symbols(found);
}

}  // namespace

Shape defined_symbols(const Op& op) {
  if (const auto* define = op.as<DefineSize>()) return {define->size};
  if (const auto* call = op.as<Invoke>()) return call->sizes;
  if (const auto* conditional = op.as<Conditional>()) return conditional->sizes;
  if (const auto* repeat = op.as<Repeat>()) return repeat->sizes;
  if (const auto* loop = op.as<While>()) return loop->sizes;
  return {};
}

Shape free_symbols(const Op& op) {
  Shape found;
  for (const Attribute& attribute : op.attributes()) {
    for_each_dim(attribute, [&](Dim dim) { dim.collect_symbols(found); });
    if (Body* const* body = std::get_if<Body*>(&attribute.field)) collect(free_symbols(***body), found);
  }
  if (const auto* repeat = op.as<Repeat>()) std::erase(found, repeat->index);
  if (op.as<Fused>()) std::erase(found, Fused::start_symbol());
  return without(std::move(found), defined_symbols(op));
}

Shape free_symbols(const Graph& graph) {
  Shape found, defined;
  for (const Value* input : graph.inputs()) collect(input->shape(), found);
  for (const Node* node : graph.nodes()) {
    collect(free_symbols(node->op()), found);
    collect(defined_symbols(node->op()), defined);
  }
  for (const Check& check : graph.checks()) collect({check.left, check.right}, found);
  return without(std::move(found), defined);
}

void for_each_dim(const Attribute& attribute, const std::function<void(Dim&)>& visit) {
  if (Dim* const* dim = std::get_if<Dim*>(&attribute.field)) visit(**dim);
  if (Shape* const* shape = std::get_if<Shape*>(&attribute.field)) std::ranges::for_each(**shape, visit);
  if (Types* const* types = std::get_if<Types*>(&attribute.field))
    for (TensorType& type : **types) std::ranges::for_each(type.shape, visit);
}

bool mentions(Dim dim, const Shape& symbols) {
  Shape found;
  dim.collect_symbols(found);
  return std::ranges::find_first_of(found, symbols) != found.end();
}

PendingChecks::PendingChecks(const Graph& graph) {
  for (const Check& check : graph.checks()) pending_.push_back(&check);
  if (pending_.empty()) return;
  for (const Node* node : graph.nodes()) collect(defined_symbols(node->op()), undefined_);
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
