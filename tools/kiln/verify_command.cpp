#include <algorithm>

#include "kiln/compiler/calibration/calibration.h"
#include "kiln/compiler/compile.h"
#include "kiln/compiler/load_model.h"
#include "kiln/compiler/pipeline.h"
#include "kiln/compiler/verify/cross_check.h"
#include "kiln/compiler/verify/rounding_check.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/os/cpu_features.h"
#include "kiln/runtime/load/program_choice.h"
#include "kiln/tools/bench/generated_inputs.h"
#include "kiln/tools/kiln/commands.h"
#include "kiln/tools/kiln/verify_inputs.h"

namespace kiln::tools {
namespace {

struct Reference {
  std::vector<kiln::Array> inputs, outputs;
};

/// Small, odd sizes are quick and show the most. A check within a branch or a loop may ask for larger ones.
Reference interpret_entry(const Module& module, size_t index, const CallOptions& call, int64_t replicas) {
  // Such a model is interpreted later, layer by layer.
  if (rounds_inputs(module)) return {inputs_to_verify(module.entries[index], call, 3), {}};
  std::optional<std::string> first_failure;
  std::vector<kiln::Array> earlier;
  for (const int64_t size : {3, 35, 131, 515}) {
    const std::vector<kiln::Array> inputs = inputs_to_verify(module.entries[index], call, size);
    if (first_failure && inputs == earlier) break;
    try {
      return {inputs, interpret_replicas(module, replicas, inputs, index)};
    } catch (const Error& error) {
      first_failure = first_failure.value_or(error.what());
      earlier = inputs;
    }
  }
  fail("{}{}", first_failure.value_or(""), call.has_inputs() ? "" : advice_on_generated_inputs);
}

/// What the options add is the same on every level, so one table of layers is enough.
void verify_rounding(const RoundingCheck& report, const std::string& level, bool lists_layers) {
  if (lists_layers) fmt::print("{:8}{:9}{:10}layer\n", "format", "added", "compiled");
  for (const RoundingError& layer : report.layers)
    if (lists_layers)
      fmt::print("{:8}{:<9.1e}{:<10.1e}{}\n", format_name(*layer.format), layer.added, layer.compiled,
                 layer.name);
  for (const RoundingError& output : report.outputs)
    fmt::print("{}  {}  error {:.1e} of the largest value; the options add {:.1e} of its root mean square\n",
               level, output.name, output.compiled, output.added);
  for (const RoundingError& error : joined(report.layers, report.outputs))
    if (!error.agrees)
      fail("on {}, the first {} that differs is {}, by {:.1e} of its largest value", level,
           error.format ? "layer" : "output", error.name, error.compiled);
}

void verify_entry(const Module& module, size_t index, const Reference& reference,
                  const CompileOptions& options, const std::string& level, bool is_first_level) {
  const Entry& entry = module.entries[index];
  const auto& [inputs, expected] = reference;
  if (options.precision.lowers() || rounds_inputs(module))
    verify_rounding(check_rounding(module, index, inputs, options, level), level, is_first_level);
  if (rounds_inputs(module)) return;

  // Without the options that round, every other node can be held to the usual tolerance.
  CompileOptions exact = options;
  exact.precision = {};
  const CrossCheck report =
      cross_check(module, index, inputs, expected, exact, level, rounding_steps(entry.graph));
  for (size_t i = 0; !options.precision.lowers() && i < report.errors.size(); ++i)
    fmt::print("{}  {}  error {:.1e} of the largest value\n", level, entry.output_names[i], report.errors[i]);
  if (const auto& nodes = report.ill_conditioned; !nodes.empty())
    fmt::print("{}  bypassed {} ill-conditioned on these inputs{} {}\n", level,
               nodes.size() == 1 ? "1 node that is" : fmt::format("{} nodes that are", nodes.size()),
               nodes.size() == 1 ? ":" : ", the first being", nodes.front());
  if (const auto& first = report.first_difference)
    fail(
        "on {}, {} is {} ({}), by {:.1e} of its largest value", level,
        first->is_first ? "the first node that differs" : "the earliest difference that a short search found",
        first->source, first->op, first->error);
  if (!report.agrees) fail("on {}, the compiled and the interpreted results differ", level);
}

Module optimized(const Module& module, const CompileOptions& options, const Targets& targets) {
  Module kernels = clone(module);
  optimize(kernels, PassRunner(options, targets, Monitor::none()));
  return kernels;
}

/// Says which it leaves out.
std::vector<std::string> runnable_levels(const Module& module, const CompileOptions& options) {
  const Targets targets(options.targets);
  std::vector<std::string> levels;
  if (targets.has_cpus())
    for (const Cpu* cpu : targets.cpus(narrow_products_in(optimized(module, options, targets.only_cpus())))) {
      if (std::ranges::all_of(cpu->features, host_has_feature))
        levels.emplace_back(cpu->name);
      else
        fmt::print(stderr, "{}: left out, since this CPU cannot run it\n", cpu->name);
    }
  if (!targets.has_gpus()) return levels;
  CompileOptions for_gpus = options;
  std::erase_if(for_gpus.targets, [](const std::string& name) { return Targets({name}).has_cpus(); });
  exec_format::Contents contents = compile(clone(module), for_gpus);
  std::vector<std::string> images;
  images.reserve(contents.description.images.size());
  for (const auto& image : contents.description.images) images.push_back(image->target);
  const std::vector<std::byte> file = exec_format::write_bytes(std::move(contents));
  for (const std::string& image : images) {
    try {
      exec_format::Reader reader(file, "the model");
      loader::choose_program(reader, {.target = image});
      levels.push_back(image);
    } catch (const Error& error) {
      fmt::print(stderr, "{}: left out; {}\n", image, error.what());
    }
  }
  return levels;
}

}  // namespace

void verify_command(const CallOptions& call, const CommandOptions& given) {
  const Module module = load_model(call.file, with_given_inputs(import_options(given), call));
  if (!call.entry.empty() && std::ranges::count(module.entries, call.entry, &Entry::name) == 0)
    fail("the model has no entry point '{}'", call.entry);
  const CompileOptions options = calibrated(module, with_samples(given, module), Targets(given.targets));
  std::map<size_t, Reference> references;
  for (size_t i = 0; i < module.entries.size(); ++i)
    if (call.entry.empty() || module.entries[i].name == call.entry)
      references[i] = interpret_entry(module, i, call, options.distribution.replicas);
  const std::vector<std::string> levels = runnable_levels(module, options);
  if (levels.empty()) fail("this machine can run none of the targets");
  for (const std::string& level : levels)
    for (const auto& [index, reference] : references)
      verify_entry(module, index, reference, options, level, level == levels.front());
}

}  // namespace kiln::tools
