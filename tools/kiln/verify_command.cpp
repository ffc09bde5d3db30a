#include <algorithm>
#include <random>

#include "kiln/compiler/load_model.h"
#include "kiln/compiler/pipeline.h"
#include "kiln/compiler/verify/cross_check.h"
#include "kiln/compiler/verify/rounding_check.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/shape/dim_walk.h"
#include "kiln/lowering/lower.h"
#include "kiln/os/cpu_features.h"
#include "kiln/support/dimension_names.h"
#include "kiln/tools/bench/generated_inputs.h"
#include "kiln/tools/kiln/commands.h"
#include "kiln/tools/report/fitting_sizes.h"

namespace kiln::tools {
namespace {

/// Seeded. Integers are 0 or 1, which suits most indices and masks.
kiln::Array random_array(const TensorType& type, const SymbolValues& symbols, std::mt19937& random) {
  const Ints shape = evaluate(type.shape, symbols);
  std::vector<double> values(product(shape));
  for (double& value : values)
    if (is_setting(shape) && (is_float(type.dtype) || values.size() == 1))
      value = is_float(type.dtype) ? std::uniform_real_distribution(0.5, 1.0)(random) : 1;
    else
      value = is_float(type.dtype) ? std::normal_distribution()(random) : random() % 2;
  return kiln::Array::of(type.dtype, shape, values);
}

/// The interpreter is slow.
bool is_too_slow(const Graph& graph, const SymbolValues& symbols) {
  constexpr double most_flops = 1e8;
  DimFold<int64_t> value_of = evaluation([&](Dim symbol) {
    return symbols.contains(*symbol.symbol_name()) ? symbols.at(*symbol.symbol_name()) : 1;
  });
  double flops = 0;
  for_each_node(graph, [&](const Node& node) {
    if (is_anchor(node.op())) flops += static_cast<double>(value_of(node.arithmetic().flops()));
  });
  return flops > most_flops;
}

/// Small and odd where the checks and the inputs that are given allow.
SymbolValues sizes_to_verify(const Entry& entry, const std::vector<std::optional<kiln::Array>>& inputs) {
  constexpr int64_t small_odd_size = 3;
  DimensionValues given;
  for (const Value* input : entry.graph.inputs())
    for (size_t axis = 0; inputs[input->index()] &&
                          axis < std::min(input->shape().size(), inputs[input->index()]->shape().size());
         ++axis)
      if (const auto name = input->shape()[axis].symbol_name())
        given.emplace(declared_name(*name), inputs[input->index()]->shape()[axis]);
  const Shape symbols = input_symbols(entry.graph);
  Ints wanted;
  for (const Dim symbol : symbols) {
    const auto known = given.find(brief(symbol));
    wanted.push_back(known != given.end()
                         ? known->second
                         : std::clamp(small_odd_size, symbol.bounds().min, symbol.bounds().max));
  }
  const auto by_name = [&](std::span<const int64_t> sizes) {
    SymbolValues values;
    for (size_t i = 0; i < symbols.size(); ++i) values[*symbols[i].symbol_name()] = sizes[i];
    return values;
  };
  flatbuffers::FlatBufferBuilder signature;
  const fb::EntryT described = describe_signature(entry);
  signature.Finish(fb::Entry::Pack(signature, &described));
  return by_name(fitting_sizes(
      *flatbuffers::GetRoot<fb::Entry>(signature.GetBufferPointer()), wanted, given,
      [&](std::span<const int64_t> sizes) { return is_too_slow(entry.graph, by_name(sizes)); }));
}

std::vector<kiln::Array> inputs_to_verify(const Entry& entry, const CallOptions& call) {
  for (const auto& [name, fingerprint] : entry.frozen_inputs) expect_no_other_value(call, name, fingerprint);
  for (const auto& given : call.input_files)
    if (std::ranges::count(entry.input_names, given.first) == 0 &&
        std::ranges::count(entry.frozen_inputs, given.first, &FrozenInput::name) == 0)
      fail("the model has no input '{}'", given.first);
  std::vector<std::optional<kiln::Array>> given;
  for (const Value* input : entry.graph.inputs()) {
    const auto path = input_path(call, entry.input_names[input->index()]);
    given.push_back(path ? std::optional(read_array(*path, input->dtype())) : std::nullopt);
  }
  const SymbolValues symbols = sizes_to_verify(entry, given);
  std::mt19937 random(1);
  std::vector<kiln::Array> inputs;
  for (const Value* input : entry.graph.inputs())
    inputs.push_back(given[input->index()] ? *given[input->index()]
                                           : random_array(input->type(), symbols, random));
  return inputs;
}

/// What the options add is the same on every CPU, so one table of layers is enough.
void verify_rounding(const RoundingCheck& report, const Cpu& cpu, bool lists_layers) {
  if (lists_layers) fmt::print("{:8}{:9}{:10}layer\n", "format", "added", "compiled");
  for (const RoundingError& layer : report.layers)
    if (lists_layers)
      fmt::print("{:8}{:<9.1e}{:<10.1e}{}\n", to_string(*layer.format), layer.added, layer.compiled,
                 layer.name);
  for (const RoundingError& output : report.outputs)
    fmt::print("{}  {}  error {:.1e} of the largest value; the options add {:.1e} of its root mean square\n",
               cpu.name, output.name, output.compiled, output.added);
  for (const RoundingError& error : joined(report.layers, report.outputs))
    if (!error.agrees)
      fail("on {}, the first {} that differs is {}, by {:.1e} of its largest value", cpu.name,
           error.format ? "layer" : "output", error.name, error.compiled);
}

void verify_entry(const Module& module, size_t index, const CallOptions& call, const CompileOptions& options,
                  const Cpu& cpu, bool is_first_cpu) {
  const Entry& entry = module.entries[index];
  const std::vector<kiln::Array> inputs = inputs_to_verify(entry, call);
  if (options.precision.lowers() || rounds_inputs(module))
    verify_rounding(check_rounding(module, index, inputs, options, cpu), cpu, is_first_cpu);
  if (rounds_inputs(module)) return;

  // Without the options that round, every other node can be held to the usual tolerance.
  CompileOptions exact = options;
  exact.precision = {};
  const CrossCheck report = cross_check(module, index, inputs, exact, cpu, rounding_steps(entry.graph));
  for (size_t i = 0; !options.precision.lowers() && i < report.errors.size(); ++i)
    fmt::print("{}  {}  error {:.1e} of the largest value\n", cpu.name, entry.output_names[i],
               report.errors[i]);
  if (const auto& first = report.first_difference)
    fail("on {}, the first node that differs is {} ({}), by {:.1e} of its largest value", cpu.name,
         first->source, first->op, first->error);
  if (!report.agrees) fail("on {}, the compiled and the interpreted results differ", cpu.name);
}

}  // namespace

void verify_command(const CallOptions& call, const CompileOptions& options) {
  ImportOptions importing = import_options(options);
  importing.is_given = std::bind_front(is_given, call);
  if (!call.input_folder.empty() || !call.input_files.empty())
    importing.shape_on_demand = std::bind_front(given_shape, call);
  const Module module = load_model(call.file, importing);
  if (!call.entry.empty() && std::ranges::count(module.entries, call.entry, &Entry::name) == 0)
    fail("the model has no entry point '{}'", call.entry);
  bool has_run = false;
  Module kernels = clone(module);
  const PassRunner run(options);
  optimize(kernels, run);
  for (const Cpu* cpu : run.targets().cpus(dot_products_in(kernels))) {
    if (!std::ranges::all_of(cpu->features, host_has_feature)) {
      fmt::print(stderr, "{}: left out, since this CPU cannot run it\n", cpu->name);
      continue;
    }
    for (size_t i = 0; i < module.entries.size(); ++i)
      if (call.entry.empty() || module.entries[i].name == call.entry)
        verify_entry(module, i, call, options, *cpu, !has_run);
    has_run = true;
  }
  if (!has_run) fail("this CPU can run none of the targets");
}

}  // namespace kiln::tools
