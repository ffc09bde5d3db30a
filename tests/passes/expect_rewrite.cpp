#include "expect_rewrite.h"

#include <fmt/ranges.h>

#include <random>

#include "kiln/compiler/load_model.h"
#include "kiln/compiler/pipeline.h"
#include "kiln/compiler/verify/cross_check.h"
#include "kiln/ir/data/blocks.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/text.h"
#include "kiln/scheduler/plan.h"

namespace kiln {
namespace {

/// Integers are 0 or 1, so that they serve as indices.
Array seeded(DType dtype, const Ints& shape, std::mt19937& random) {
  const Ints numbers = is_block(dtype) ? evaluate(numbers_in({dtype, to_shape(shape)}).shape) : shape;
  std::vector<double> values(product(numbers));
  for (double& x : values)
    x = is_float(dtype) || is_block(dtype) ? std::uniform_real_distribution(-2., 2.)(random) : random() % 2;
  return is_block(dtype) ? quantize(Array::of(DType::f32, numbers, values), dtype)
                         : Array::of(dtype, shape, values);
}

std::string canonical_text(Module module) {
  Graph& graph = module.entries[0].graph;
  merge_duplicates(graph);
  Graph ordered;
  std::unordered_map<const Value*, Value*> copies;
  const auto copied = [&](Values values) {
    for (Value*& value : values) value = copies.at(value);
    return values;
  };
  for (const Value* input : graph.inputs()) copies[input] = ordered.add_input(input->type());
  for (const Node* node : post_order(graph))
    for (Value* result : ordered.add(node->op(), copied(node->operands()), "")->results())
      copies[node->result(result->index())] = result;
  ordered.set_outputs(copied(graph.outputs()));
  return to_text(ordered);
}

bool run(PassFunction pass, Module& module) { return PassRunner()(Pass("the pass", pass), module); }

}  // namespace

Module with_weights(const std::string& text) {
  const Module module = parse_module(text);
  const Entry& entry = module.entries[0];
  std::mt19937 random;
  ImportOptions options;
  for (const Value* input : entry.graph.inputs())
    if (const std::string& name = entry.input_names[input->index()]; name.starts_with('w'))
      options.constants[name] = seeded(input->dtype(), evaluate(input->shape()), random);
  return specialize(module, options);
}

void expect_same_results(const Module& before, const Module& after) {
  Interpreter reference(before), candidate(after);
  const Graph& graph = before.entries[0].graph;
  std::mt19937 random(1);
  for (const int64_t size : {5, 1, 3}) {
    SymbolValues symbols;
    for (const Dim symbol : input_symbols(graph)) symbols[*symbol.symbol_name()] = size;
    std::vector<Array> inputs;
    for (const Value* input : graph.inputs())
      inputs.push_back(seeded(input->dtype(), evaluate(input->shape(), symbols), random));
    const std::vector<Array> expected = reference.run(inputs), actual = candidate.run(inputs);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_LE(relative_error(expected[i], actual[i]), tolerance_for(expected[i].dtype())) << to_text(after);
  }
}

Module rewritten(PassFunction pass, const std::string& text) {
  Module module = with_weights(text);
  EXPECT_TRUE(run(pass, module)) << text;
  expect_same_results(with_weights(text), module);
  const std::string once = to_text(module);
  EXPECT_FALSE(run(pass, module)) << once;
  EXPECT_EQ(to_text(module), once);
  return module;
}

void expect_rewrite(PassFunction pass, const std::string& before, const std::string& after) {
  EXPECT_EQ(canonical_text(rewritten(pass, before)), canonical_text(with_weights(after)));
}

void expect_no_rewrite(PassFunction pass, const std::string& text) {
  Module module = with_weights(text);
  EXPECT_FALSE(run(pass, module)) << text;
  EXPECT_EQ(canonical_text(std::move(module)), canonical_text(with_weights(text)));
}

Module optimized(const std::string& text) {
  Module module = with_weights(text);
  optimize(module);
  expect_same_results(with_weights(text), module);
  return module;
}

std::string outline(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const Node* node : graph.nodes())
    if (!node->as<Constant>()) names.push_back(node->op().name());
  return fmt::format("{}", fmt::join(names, " "));
}

std::string number(std::string_view name, std::string_view type, std::string_view value) {
  const std::string_view dtype = type.substr(0, type.find('[')), shape = type.substr(dtype.size());
  return fmt::format("\n%{0}_once = constant value={1}{2} [{3}]\n%{0} = broadcast %{0}_once shape={4}\n",
                     name, dtype, to_string(Ints(std::ranges::count(shape, ',') + 1, 1)), value, shape);
}

}  // namespace kiln
