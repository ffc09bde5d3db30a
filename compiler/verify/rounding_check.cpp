#include "kiln/compiler/verify/rounding_check.h"

#include <cmath>

#include "kiln/compiler/pipeline.h"
#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/formats/formats.h"

namespace kiln {
namespace {

constexpr double tolerance_of_i16 = 5e-3;

double root_mean_square_error(const Array& expected, const Array& actual) {
  if (expected.type() != actual.type()) return HUGE_VAL;
  const std::vector<double> want = expected.values<double>(), got = actual.values<double>();
  double errors = 0, squares = 0;
  for (size_t i = 0; i < want.size(); ++i)
    if (std::isfinite(want[i])) {
      errors += (got[i] - want[i]) * (got[i] - want[i]);
      squares += want[i] * want[i];
    }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

/// Weights, and what rounds or widens an operand, belong to the layer that uses them.
bool belongs_to_its_user(const Value* value) {
  const Node *node = value->producer(), *origin = strip_views(value)->producer();
  if (!node || !free_symbols(node->op()).empty()) return false;
  return unpacks(node->op()) || node->as<PackRows>() ||
         (origin && (origin->as<Constant>() || origin->as<Dequantize>()));
}

/// One node as a module of its own, with the inputs that it had in the exact model.
class Layer {
 public:
  Layer(const Node& node, const Trace& results) : results_(results) {
    module.entries.emplace_back().output_names = {"result"};
    entry().graph.set_outputs({copy(node)});
  }

  Module module;
  std::vector<Array> inputs;

 private:
  Entry& entry() { return module.entries.front(); }

  Value* copy(const Node& node) {
    Values operands;
    for (const Value* operand : node.operands())
      operands.push_back(belongs_to_its_user(operand) ? copy(*operand->producer()) : input_for(operand));
    return entry().graph.add(node.op(), operands, node.source())->result();
  }

  Value* input_for(const Value* value) {
    entry().input_names.push_back(fmt::format("input{}", inputs.size()));
    return entry().graph.add_input(inputs.emplace_back(results_.at(value)).type());
  }

  const Trace& results_;
};

std::optional<DType> format_of_weights(const Module& layer) {
  std::optional<DType> format;
  for (const Node* node : layer.entries.front().graph.nodes())
    if (node->as<Dequantize>() || node->as<Widen>() ||
        (node->as<Unpack>() && is_block(node->operand(0)->dtype())))
      format = node->operand(0)->dtype();
  return format;
}

std::optional<RoundingError> check_layer(const Node& node, const Trace& results, const PassRunner& run,
                                         const std::string& level) {
  if (!(is_float_product(node) || node.as<Matmul>() || node.as<Conv>() || node.as<Gather>()) ||
      !free_symbols(node.op()).empty())
    return std::nullopt;
  Layer layer(node, results);
  const bool is_lowered = run("lower_precision", layer.module);
  // Some formats leave no trace among the nodes.
  const PrecisionOptions& precision = run.options().precision;
  std::optional<DType> format = format_of_weights(layer.module);
  if (!format && is_lowered)
    format = precision.formats.contains(node.source()) ? precision.formats.at(node.source())
                                                       : format_of(precision.products);
  if (!format) return std::nullopt;
  const Array rounded = Interpreter(layer.module).run(layer.inputs)[0];
  const Array actual = run_linked(std::move(layer.module), layer.inputs, {}, level)[0];
  const double compiled = relative_error(rounded, actual);
  // The last bit of a length can move a whole row's step, and the interpreter's attention rounds nothing.
  const double tolerance =
      std::max(tolerance_for(rounded.dtype()), format == DType::i16 ? tolerance_of_i16 : 0);
  return RoundingError{node.source(), format, root_mean_square_error(results.at(node.result()), actual),
                       compiled, compiled <= tolerance};
}

double rounding_step(const Node& node) {
  if (!node.as<Cast>() || !is_float(node.operand(0)->dtype())) return 0;
  const DType from = node.operand(0)->dtype(), to = node.result()->dtype();
  if (is_quantized(to)) return tolerance_for(DType::bf16);
  // What a half type has been widened from was computed in it, unless it is a weight.
  const bool was_rounded = is_half(from) && !known_literal(node.operand(0));
  return std::max(was_rounded ? tolerance_for(from) : 0, is_half(to) ? tolerance_for(to) : 0);
}

double rounding_step(const Graph& graph) {
  double step = 0;
  for_each_node(graph, [&](const Node& node) { step = std::max(step, rounding_step(node)); });
  return step;
}

}  // namespace

bool rounds_inputs(const Module& module) {
  return has_node(module, [](const Node& node) { return node.as<PackRows>() != nullptr; });
}

Tolerances rounding_steps(const Graph& graph) {
  const double coarsest = rounding_step(graph);
  std::unordered_map<const Value*, double> steps;
  for (const Node* node : graph.nodes()) {
    // What a node reads from a resource may have been rounded anywhere.
    double step = node->op().effects().empty() ? rounding_step(*node) : coarsest;
    for (const Body& body : bodies_of(node->op())) step = std::max(step, rounding_step(*body));
    for (const Value* operand : node->operands()) step = std::max(step, steps[operand]);
    for (const Value* result : node->results()) steps[result] = step;
  }
  return {std::move(steps)};
}

RoundingCheck check_rounding(const Module& module, size_t entry, const std::vector<Array>& inputs,
                             const CompileOptions& options, const std::string& level) {
  const Targets all(options.targets);
  const PassRunner run(options, Targets({level}).has_gpus() ? all.only_gpus() : all.only_cpus(),
                       Monitor::none());
  const int replicas = options.distribution.replicas;
  Module exact = only_entry(module, entry, bind_symbols(module.entries[entry], inputs));
  canonicalize(exact, run);
  const Graph& graph = exact.entries.front().graph;
  Trace results;
  for (const Value* input : graph.inputs()) results[input] = inputs[input->index()];
  RoundingCheck report;
  const std::vector<Array> wanted =
      interpret_replicas(exact, replicas, inputs, 0, [&](const Node& node, const std::vector<Array>& arrays) {
        for (const Value* result : node.results())
          if (!belongs_to_its_user(result)) results[result] = arrays[result->index()];
      });
  for (const Node* node : graph.nodes())
    if (const auto error = check_layer(*node, results, run, level)) report.layers.push_back(*error);

  // The whole is compiled with its free dimensions, as a user's file is.
  Module lowered = only_entry(module, entry);
  canonicalize(lowered, run);
  run("lower_precision", lowered);
  const std::vector<Array> rounded = interpret_replicas(lowered, replicas, inputs);
  CompileOptions rest = options;
  rest.precision = {};
  const std::vector<Array> actual = run_linked(std::move(lowered), inputs, rest, level);
  for (size_t i = 0; i < actual.size(); ++i) {
    const double compiled = relative_error(rounded[i], actual[i]);
    // A step of an 8-bit input is about that of a bf16. One such step can change an index altogether.
    const bool agrees = !is_float(actual[i].dtype()) || compiled <= tolerance_for(DType::bf16);
    report.outputs.push_back({module.entries[entry].output_names[i], std::nullopt,
                              root_mean_square_error(wanted[i], actual[i]), compiled, agrees});
  }
  return report;
}

}  // namespace kiln
