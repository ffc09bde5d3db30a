#include "kiln/ir/interpret/interpreter.h"

#include <atomic>
#include <barrier>
#include <future>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/primitives/replicas.h"

namespace kiln {

std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& inputs, Environment& environment,
                             const Observer& observer) {
  PendingChecks checks(graph);
  const auto make_checks_after = [&](const Node* node) {
    for (const Check* check : checks.take_ready(node))
      if (!check->holds(environment.symbols))
        fail("{}: {} (needs {})", check->source, check->reason, to_string(*check));
  };
  make_checks_after(nullptr);

  struct Live {
    Array array;
    size_t uses_left;
  };
  std::unordered_map<const Value*, Live> live;
  const auto define = [&](const Values& values, const std::vector<Array>& arrays) {
    for (size_t i = 0; i < values.size(); ++i) live[values[i]] = {arrays[i], values[i]->use_count()};
  };
  const auto use = [&](const Values& values) {
    std::vector<Array> arrays;
    for (const Value* value : values) {
      arrays.push_back(live.at(value).array);
      if (--live.at(value).uses_left == 0) live.erase(value);
    }
    return arrays;
  };

  define(graph.inputs(), inputs);
  for (const Node* node : graph.nodes()) {
    Evaluation evaluation{use(node->operands()), types_of(node->results()), environment};
    std::vector<Array> results;
    try {
      results = node->op().evaluate(evaluation);
    } catch (const Error& error) {
      fail("{}: {}", node->source().empty() ? node->op().name() : node->source(), error.what());
    }
    make_checks_after(node);
    if (observer) observer(*node, results);
    define(node->results(), results);
  }
  return use(graph.outputs());
}

SymbolValues bind_symbols(const Entry& entry, const std::vector<Array>& inputs) {
  const Values& declared = entry.graph.inputs();
  if (inputs.size() != declared.size()) fail("expected {} inputs, got {}", declared.size(), inputs.size());
  const auto refuse = [&](size_t i) {
    fail("input '{}': expected {}, got {}", entry.input_names[i], declared[i]->type(), inputs[i].type());
  };
  SymbolValues symbols;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != declared[i]->dtype() || inputs[i].shape().size() != declared[i]->rank())
      refuse(i);
    for (int64_t axis = 0; axis < declared[i]->rank(); ++axis) {
      const Dim dim = declared[i]->shape()[axis];
      const int64_t size = inputs[i].shape()[axis];
      if (size < dim.bounds().min || size > dim.bounds().max) refuse(i);
      if (const auto name = dim.symbol_name()) symbols.emplace(*name, size);
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    if (evaluate(declared[i]->shape(), symbols) != inputs[i].shape()) refuse(i);
  return symbols;
}

Interpreter::Interpreter(const Module& module, int replicas) : module_(module), replicas_(replicas) {
  for (const Variable& variable : module.variables)
    environment_.variables[variable.name] = variable.initial.array();
}

std::vector<Array> Interpreter::run(const std::vector<Array>& inputs, size_t entry,
                                    const Observer& observer) {
  environment_.symbols = bind_symbols(module_.entries.at(entry), inputs);
  environment_.symbols[*replica_count_symbol().symbol_name()] = replicas_;
  return interpret(module_.entries[entry].graph, inputs, environment_, observer);
}

std::vector<Array> interpret_replicas(const Module& module, int replicas, const std::vector<Array>& inputs,
                                      size_t entry, const Observer& observer) {
  std::vector<std::vector<Array>> offers(replicas);
  std::barrier meeting(replicas);
  std::atomic<int> first_to_fail = -1;
  const auto run = [&](int replica) {
    try {
      Interpreter interpreter(module, replicas);
      interpreter.environment().replica = replica;
      interpreter.environment().meet = [&](const std::vector<Array>& offer) {
        offers[replica] = offer;
        meeting.arrive_and_wait();
        const std::vector<std::vector<Array>> all = offers;
        meeting.arrive_and_wait();
        if (first_to_fail >= 0) fail("another replica has failed");
        return all;
      };
      return interpreter.run(inputs, entry, replica == 0 ? observer : Observer());
    } catch (const std::exception&) {
      int none = -1;
      first_to_fail.compare_exchange_strong(none, replica);
      meeting.arrive_and_drop();
      throw;
    }
  };
  std::vector<std::future<std::vector<Array>>> results(replicas);
  for (int replica = 0; replica < replicas; ++replica)
    results[replica] = std::async(std::launch::async, run, replica);
  for (const auto& result : results) result.wait();
  return results[std::max<int>(first_to_fail, 0)].get();
}

}  // namespace kiln
