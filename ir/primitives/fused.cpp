#include "kiln/ir/primitives/fused.h"

#include <algorithm>

#include "kiln/ir/interpret/interpreter.h"

namespace kiln {

std::vector<TensorType> Fused::infer(Inference& in) const {
  if (!body) fail("the body is missing");
  if (!std::ranges::equal(in.operands, body->inputs(), {}, {}, &Value::type))
    fail("the body takes other operands");
  in.checks = body->checks();
  std::vector<TensorType> results;
  for (const Value* output : body->outputs()) results.push_back(output->type());
  return results;
}

std::vector<Array> Fused::evaluate(const Evaluation& in) const {
  in.environment.symbols[*start_symbol().symbol_name()] = start;
  return interpret(*body, in.operands, in.environment);
}

}  // namespace kiln
