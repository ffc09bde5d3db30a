#include "kiln/compiler/verify/cross_check.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "kiln/compiler/compile.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/runtime/api/internal.h"

namespace kiln {
namespace {

/// The entry alone, giving the first result of node number `last` if that is set.
Module cut(const Module& module, size_t entry, std::optional<size_t> last) {
  Module part{{}, module.variables};
  Entry& copy = part.entries.emplace_back(std::move(clone(module).entries[entry]));
  if (last) {
    copy.graph.set_outputs({copy.graph.snapshot()[*last]->result()});
    copy.output_names = {"result"};
  }
  return part;
}

}  // namespace

std::vector<Array> run_linked(Module module, const std::vector<Array>& inputs, const CompileOptions& options,
                              const Cpu& cpu) {
  const runtime::Executable executable =
      runtime::load_owned(exec_format::write_bytes(compile(std::move(module), options, {&cpu})),
                          {.target = std::string(cpu.name)});
  runtime::Context context(executable);
  return run_once(context, inputs);
}

double tolerance_for(DType dtype) {
  // The interpreter rounds a half type after every node, and a kernel only when it stores.
  return dtype == DType::f16 ? 1e-2 : dtype == DType::bf16 ? 5e-2 : is_float(dtype) ? 1e-4 : 0;
}

double relative_error(const Array& expected, const Array& actual) {
  if (expected.type() != actual.type()) return HUGE_VAL;
  if (expected == actual) return 0;
  const std::vector<double> want = expected.values<double>(), got = actual.values<double>();
  double largest = 0, worst = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    if (std::isfinite(want[i]) && std::isfinite(got[i])) {
      largest = std::max(largest, std::abs(want[i]));
      worst = std::max(worst, std::abs(want[i] - got[i]));
    } else if (want[i] != got[i] && !(std::isnan(want[i]) && std::isnan(got[i]))) {
      return HUGE_VAL;
    }
  }
  // Integers that a double cannot tell apart still differ.
  if (!is_float(expected.dtype())) worst = std::max(worst, 1.0);
  return worst == 0 ? 0 : worst / largest;
}

std::vector<Array> run_once(runtime::Context& context, const std::vector<Array>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i)
    context.set_input(
        i, {static_cast<kiln_dtype>(inputs[i].dtype()), inputs[i].shape(), inputs[i].bytes().data()});
  context.run();
  std::vector<Array> outputs(context.entry().outputs().size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const runtime::TensorView view = context.output(i);
    outputs[i] =
        Array(static_cast<DType>(view.dtype), {view.shape.begin(), view.shape.end()}, view.bytes(), nullptr)
            .copy();
  }
  return outputs;
}

CrossCheck cross_check(const Module& module, size_t entry, const std::vector<Array>& inputs,
                       const std::vector<Array>& expected, const CompileOptions& options, const Cpu& cpu,
                       const Tolerances& least) {
  const auto tolerance_of = [&](const Value* value) {
    const DType dtype = value->dtype();
    const bool may_round = (is_float(dtype) || is_quantized(dtype)) && least.contains(value);
    return std::max(tolerance_for(dtype), may_round ? least.at(value) : 0);
  };
  const auto& outputs = module.entries[entry].graph.outputs();
  const std::vector<Array> actual = run_linked(cut(module, entry, std::nullopt), inputs, options, cpu);
  CrossCheck report;
  for (size_t i = 0; i < expected.size(); ++i) {
    report.errors.push_back(relative_error(expected[i], actual[i]));
    report.agrees = report.agrees && report.errors.back() <= tolerance_of(outputs[i]);
  }
  if (report.agrees) return report;

  // Bisects over the nodes that lead to the wrong one, until it has no operand that is wrong too.
  std::unordered_map<const Node*, std::pair<size_t, Array>> results;
  size_t position = 0;
  interpret_replicas(module, options.distribution.replicas, inputs, entry,
                     [&](const Node& node, const std::vector<Array>& arrays) {
                       if (!arrays.empty()) results[&node] = {position, arrays[0]};
                       ++position;
                     });
  // Part of a graph may be too small for its stages.
  CompileOptions uncut = options;
  uncut.distribution = {.stages = 1, .replicas = options.distribution.replicas};
  const auto error_at = [&](const Node* node) {
    const auto& [number, wanted] = results.at(node);
    const double error =
        relative_error(wanted, run_linked(cut(module, entry, number), inputs, uncut, cpu)[0]);
    return error > tolerance_of(node->result()) ? std::optional(error) : std::nullopt;
  };
  const auto ancestors_of = [&](const Node* last) {
    std::map<size_t, const Node*> found{{results.at(last).first, last}};
    for (auto next = found.rbegin(); next != found.rend(); ++next)
      for (const Value* operand : next->second->operands())
        if (const Node* producer = operand->producer()) found.emplace(results.at(producer).first, producer);
    std::vector<const Node*> nodes;
    nodes.reserve(found.size());
    for (const auto& numbered : found) nodes.push_back(numbered.second);
    return nodes;
  };
  // Each step compiles most of the model.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(15);
  const auto has_time = [&] { return std::chrono::steady_clock::now() < deadline; };
  size_t output = 0;
  while (report.errors[output] <= tolerance_of(outputs[output])) ++output;
  for (const Node* suspect = outputs[output]->producer(); suspect;) {
    const std::vector<const Node*> nodes = ancestors_of(suspect);
    const Node* wrong = *std::partition_point(
        nodes.begin(), nodes.end() - 1, [&](const Node* node) { return !has_time() || !error_at(node); });
    const bool is_first = has_time();
    report.first_difference = {wrong->source(), std::string(wrong->op().name()),
                               error_at(wrong).value_or(report.errors[output]), is_first};
    if (!is_first) break;
    const auto operand = std::ranges::find_if(wrong->operands(), [&](const Value* value) {
      return value->producer() && error_at(value->producer());
    });
    suspect = operand == wrong->operands().end() ? nullptr : (*operand)->producer();
  }
  return report;
}

}  // namespace kiln
