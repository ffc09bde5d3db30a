#include "kiln/random/results.h"

#include <numeric>

#include "kiln/compiler/verify/cross_check.h"
#include "kiln/ir/interpret/interpreter.h"

namespace kiln::random {

std::vector<uint64_t> seeds(uint64_t count) {
  const auto from_environment = [](const char* name, uint64_t otherwise) {
    const char* text = std::getenv(name);
    return text ? std::stoull(text) : otherwise;
  };
  std::vector<uint64_t> chosen(from_environment("KILN_SEED_COUNT", count));
  std::iota(chosen.begin(), chosen.end(), from_environment("KILN_FIRST_SEED", 0));
  return chosen;
}

std::vector<Array> interpreted(const Module& module, const std::vector<Array>& inputs) {
  Environment environment{bind_symbols(module.entries[0], inputs), {}};
  for (const Variable& variable : module.variables)
    environment.variables[variable.name] = variable.initial.array();
  std::vector<Array> results = interpret(module.entries[0].graph, inputs, environment);
  for (const Variable& variable : module.variables) results.push_back(environment.variables[variable.name]);
  return results;
}

std::vector<Array> executed(runtime::Context& context, const Module& module,
                            const std::vector<Array>& inputs) {
  std::vector<Array> results = run_once(context, inputs);
  for (size_t i = 0; i < module.variables.size(); ++i) {
    const TensorType& type = module.variables[i].initial.type();
    results.push_back(Array(type.dtype, evaluate(type.shape), context.variable(i).bytes(), nullptr).copy());
    context.reset_variable(i);
  }
  return results;
}

void expect_close(const std::vector<Array>& expected, const std::vector<Array>& actual,
                  const std::string& where) {
  for (size_t i = 0; i < actual.size(); ++i)
    if (const double error = relative_error(expected[i], actual[i]); error > tolerance_for(actual[i].dtype()))
      fail("{}: result {} is off by {:.1e} of its largest value", where, i, error);
}

}  // namespace kiln::random
