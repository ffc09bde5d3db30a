#include "kiln/tools/kiln/commands.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "kiln/compiler/cache/cache.h"
#include "kiln/compiler/calibration/calibration.h"
#include "kiln/compiler/compile.h"
#include "kiln/compiler/load_model.h"
#include "kiln/compiler/pipeline.h"
#include "kiln/compiler/precision.h"
#include "kiln/ir/kir.h"
#include "kiln/ir/text.h"
#include "kiln/os/mapped_file.h"
#include "kiln/os/output_file.h"
#include "kiln/tools/inspect/inspect.h"
#include "kiln/tools/npy/npy.h"

namespace kiln::tools {
namespace {

/// Refuses to write over the model, or over a file of its weights, which are mapped while it is loaded.
void expect_spare(const std::string& output, const std::string& model) {
  std::error_code missing;
  if (std::filesystem::equivalent(model, output, missing))
    fail("{}: the output would replace the model", output);
  const std::string path = std::filesystem::canonical(output, missing);
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; !missing && std::getline(mappings, line);)
    if (line.ends_with(' ' + path)) fail("{}: the output would replace a file that the model needs", output);
}

void expect_dumps_have_targets(const Diagnostics& diagnostics, const Targets& targets) {
  if (!targets.has_cpus() && !(diagnostics.llvm_file + diagnostics.assembly_file).empty())
    fail("--dump-llvm and --dump-asm need a CPU among the targets");
  const std::vector<const Gpu*> gpus = targets.gpus(Module());
  if ((gpus.empty() || !gpus.back()->matrices.empty()) &&
      !(diagnostics.glsl_file + diagnostics.metal_file).empty())
    fail("--dump-glsl and --dump-msl need vulkan among the targets");
}

void run_listed(const std::vector<std::string>& passes, Module& module, const PassRunner& run) {
  const PrecisionOptions& precision = run.options().precision;
  if (precision.lowers() && std::ranges::count(passes, "lower_precision") == 0)
    fail(
        "--precision, --quantize, --format and --max-error need the pass lower_precision, or the whole "
        "pipeline");
  check_exemptions(module, precision);
  for (const std::string& name : passes) {
    if (name == "lower_precision") {
      identify_products(module, run);
      check_product_names(module, precision);
      lower_precision(module, run);
    } else if (name != "none") {
      run(name, module);
    }
  }
}

}  // namespace

kiln::Array read_array(const std::string& path, std::optional<DType> wanted) {
  const auto array = std::make_shared<const Array>(read_npy(path, wanted));
  return {array->dtype(), array->shape(), array->bytes(), array};
}

ImportOptions with_given_inputs(ImportOptions options, const CallOptions& call) {
  options.is_given = std::bind_front(is_given, call);
  if (!call.has_inputs()) return options;
  options.shape_on_demand = [call](const std::string& input) -> std::optional<Ints> {
    if (!is_given(call, input)) return std::nullopt;
    const Ints shape = read_array(*input_path(call, input)).shape();
    return part(shape, call.inputs_are_stacked ? 1 : 0);
  };
  return options;
}

OptionTable command_line_options(CommandOptions& options) {
  OptionTable table = option_table(options);
  const auto set = [&](const std::string& text) {
    const auto [name, path] = split_assignment(text, false);
    options.constants[name] = read_array(path);
  };
  // It needs no `get`: the values become part of the module, which is what gets recorded and hashed.
  table.insert(table.begin() + 1, {.name = "const",
                                   .kind = Option::Kind::by_name,
                                   .value_name = "NAME=FILE.npy",
                                   .help = "Freeze an input",
                                   .set = set,
                                   .shapes_graph = true});
  table.insert(std::ranges::find(table, "max-error", &Option::name) + 1,
               {.name = "calibration",
                .kind = Option::Kind::single,
                .value_name = "DIR",
                .help = "Real inputs to measure on: a folder like that of --inputs, or one of several such",
                .set = [&](const std::string& folder) { options.calibration_folder = folder; },
                .shapes_graph = true});
  return table;
}

void apply_config_file(const OptionTable& table, const std::string& path) {
  const MappedFile file(path);
  try {
    apply_json(table, {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()});
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

void compile_command(const std::string& model, const CompileOutputs& outputs, const CommandOptions& options,
                     const Diagnostics& diagnostics, bool skips_cache) {
  expect_dumps_have_targets(diagnostics, Targets(options.targets));
  ConsoleMonitor monitor(diagnostics);
  monitor.progress("reading", 0);
  Module module;
  {
    const TimedPhase phase(monitor, "import");
    module = load_model(model, import_options(options));
  }
  for (const std::string& path : joined({outputs.executable, outputs.config}, diagnostics.files()))
    expect_spare(path, model);
  if (!outputs.config.empty() &&
      std::filesystem::weakly_canonical(std::filesystem::absolute(outputs.config)) ==
          std::filesystem::weakly_canonical(std::filesystem::absolute(outputs.executable)))
    fail("{}: the options would replace the executable", outputs.config);
  const CompileOptions complete = with_samples(options, module);
  const CompileCache cache =
      skips_cache || diagnostics.any() ? CompileCache() : CompileCache::from_environment();
  cache.compile_to_file(std::move(module), complete, outputs.executable, monitor);
  monitor.finish();
  print_choices(outputs.executable);
  if (!outputs.config.empty()) write_text(outputs.config, recorded_options(outputs.executable) + '\n');
}

void opt_command(const std::string& model, const CommandOptions& given,
                 const std::optional<std::vector<std::string>>& passes, bool elides_constants,
                 const std::string& kir_output) {
  Module module = load_model(model, import_options(given));
  expect_spare(kir_output, model);
  const CompileOptions options = calibrated(module, with_samples(given, module), Targets(given.targets));
  const PassRunner run(options);
  if (passes)
    run_listed(*passes, module, run);
  else
    optimize(module, run);
  if (!kir_output.empty()) return save_kir(module, kir_output);
  fmt::print("{}", to_text(module, {.large_constants = !elides_constants}));
}

runtime::Executable load_or_compile(CallOptions& options) {
  if (is_executable_file(options.file)) return load_file(options);
  std::vector<std::string> frozen;
  const auto freeze = [&](const std::string& input) -> std::optional<kiln::Array> {
    const auto path = input_path(options, input);
    if (!path) return std::nullopt;
    frozen.push_back(input);
    return read_array(*path);
  };
  Module module = load_model(options.file, with_given_inputs({.freeze_on_demand = freeze}, options));
  for (const std::string& input : frozen) options.input_files.erase(input);
  return compile_just_in_time(std::move(module));
}

}  // namespace kiln::tools
