// Steps in which the loader itself copies or reads a tensor: variables, sizes and indices.

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/sizes.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/lowering/steps.h"

namespace kiln::lowering {

template <>
void GraphSteps::lower(const ReadVariable& read, const Node& node) {
  copy(variable_place(read.variable), place_of(node.result()), node.result()->type().bytes());
}

template <>
void GraphSteps::lower(const WriteVariable& write, const Node& node) {
  copy(node.operand(0), variable_place(write.variable));
  entry_.written_variables.push_back(entry_.module.variable_number(write.variable));
}

template <>
void GraphSteps::lower(const DefineSize& define, const Node& node) {
  fb::ReadSymbolT& step = emit(fb::ReadSymbolT{});
  step.from = boxed(place_of(node.operand(0)));
  step.limit = expression(define.largest());
  step.meaning = define.meaning;
  step.source = node.source();
  step.symbol = entry_.define(define.size);
}

/// One step sets each run of sizes that do not use one another.
template <>
void GraphSteps::lower(const NameSizes& names, const Node& /*node*/) {
  Shape run;
  fb::SetSymbolsT* step = nullptr;
  for (size_t i = 0; i < names.sizes.size(); ++i) {
    const Dim value = names.values[i], limit = names.largest(i);
    if (!step || mentions(value, run) || mentions(limit, run)) {
      step = &emit(fb::SetSymbolsT{.first = entry_.expression.symbol_count()});
      run.clear();
    }
    step->values.push_back(entry_.expression.combine(
        DimOp::max, entry_.expression.combine(DimOp::min, expression(value), expression(limit)),
        expression(0)));
    entry_.define(run.emplace_back(names.sizes[i]));
  }
}

template <>
void GraphSteps::lower(const CheckIndices& check, const Node& node) {
  fb::CheckIndicesT& step = emit(fb::CheckIndicesT{});
  step.indices = boxed(place_of(node.operand(0)));
  step.count = amount(expression(node.operand(0)->type().elements()));
  step.limit = expression(check.limit);
  step.wraps = check.wraps;
  step.source = node.source();
}

}  // namespace kiln::lowering
