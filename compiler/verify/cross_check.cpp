#include "kiln/compiler/verify/cross_check.h"

#include <algorithm>
#include <cmath>

#include "kiln/compiler/compile.h"
#include "kiln/compiler/verify/probe.h"
#include "kiln/runtime/api/internal.h"

namespace kiln {
namespace {

/// Rounding may change a number, an index or a size, but a result that turns into NaN is always worth a
/// report.
bool differs_in_nans(const Array& expected, const Array& actual) {
  const auto is_nan = [](double x) { return std::isnan(x); };
  return expected.type() == actual.type() &&
         !std::ranges::equal(expected.values<double>(), actual.values<double>(), {}, is_nan, is_nan);
}

}  // namespace

Module only_entry(const Module& module, size_t entry, const SymbolValues& fixed) {
  Module part{{}, module.variables};
  part.entries.push_back(std::move(clone(module, {fixed.begin(), fixed.end()}).entries[entry]));
  return part;
}

double Tolerances::of(const Value* value) const {
  const DType dtype = value->dtype();
  const bool may_round = (is_float(dtype) || is_quantized(dtype)) && rounding_steps.contains(value);
  return std::max(tolerance_for(dtype), may_round ? rounding_steps.at(value) : 0);
}

std::vector<Array> run_linked(Module module, const std::vector<Array>& inputs, const CompileOptions& options,
                              const std::string& level) {
  CompileOptions for_level = options;
  for_level.targets = {level};
  const runtime::Executable executable =
      runtime::load_owned(exec_format::write_bytes(compile(std::move(module), for_level)), {.target = level});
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
  for (size_t i = 0; i < inputs.size(); ++i) context.set_input(i, view_of(inputs[i]));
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
                       const std::vector<Array>& expected, const CompileOptions& options,
                       const std::string& level, const Tolerances& tolerances) {
  Values compared = module.entries[entry].graph.outputs();
  const std::vector<Array> actual = run_linked(only_entry(module, entry), inputs, options, level);
  std::vector<double> errors;
  bool may_be_rounding = true;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors.push_back(relative_error(expected[i], actual[i]));
    may_be_rounding = may_be_rounding && !differs_in_nans(expected[i], actual[i]);
  }
  const auto first_wrong = [&] {
    size_t i = 0;
    while (i < errors.size() && errors[i] <= tolerances.of(compared[i])) ++i;
    return i;
  };
  if (first_wrong() == errors.size()) return {errors};

  CrossCheck report;
  Probe probe(module, entry, inputs, options, level, tolerances);
  // What leads up to a bypassed node is compared too, so only that node goes unchecked.
  for (const Value* value : may_be_rounding ? probe.bypass_ill_conditioned() : Values()) {
    report.ill_conditioned.push_back(value->producer()->source());
    compared = joined(compared, value->producer()->operands());
  }
  if (!report.ill_conditioned.empty()) errors = probe.errors_of(compared);
  report.errors = part(errors, 0, std::ssize(expected));
  const size_t wrong = first_wrong();
  report.agrees = wrong == errors.size();
  if (!report.agrees && compared[wrong]->producer())
    report.first_difference = probe.first_difference(compared[wrong]->producer(), errors[wrong]);
  return report;
}

}  // namespace kiln
