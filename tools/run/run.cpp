#include "kiln/tools/run/run.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "kiln/exec_format/fields.h"
#include "kiln/exec_format/fingerprint.h"
#include "kiln/runtime/api/internal.h"
#include "kiln/runtime/load/signature.h"
#include "kiln/support/concat.h"
#include "kiln/tools/npy/file_names.h"
#include "kiln/tools/npy/npy.h"
#include "kiln/tools/run/run_stream.h"

namespace kiln::tools {
namespace {

namespace fs = std::filesystem;

/// What a folder holds instead of a file that is missing from it.
std::string describe_contents(const std::string& folder) {
  constexpr size_t most_listed = 8;
  std::error_code error;
  std::vector<std::string> names;
  for (const fs::directory_entry& item : fs::directory_iterator(folder, error))
    if (item.path().extension() == ".npy") names.push_back(item.path().filename());
  if (error) return concat({"cannot read ", folder, ": ", error.message()});
  if (names.empty()) return "the folder has no .npy files";
  std::ranges::sort(names);
  if (names.size() > most_listed) {
    names.resize(most_listed);
    names.emplace_back("...");
  }
  return "the folder has only " + comma_separated(names);
}

Array read_input(const kiln_tensor_info& info, const CallOptions& options) {
  const std::string expected = concat({"input '", info.name, "': expected ", loader::type_text(info)});
  const std::optional<std::string> path = input_path(options, info.name);
  if (!path) refuse({expected, ", got nothing; give --inputs DIR or --input ", info.name, "=FILE"});
  if (!is_given(options, info.name))
    refuse({expected, " in ", *path, ", but ", describe_contents(options.input_folder)});
  return read_npy(*path, static_cast<DType>(info.dtype));
}

void make_folder(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) refuse({"cannot make the folder ", folder, ": ", error.message()});
}

void report_output(const std::string& name, const runtime::TensorView& output, const std::string& folder) {
  std::string line = concat({name, ": ", type_text(output)});
  if (!folder.empty()) {
    make_folder(folder);
    const std::string path = fs::path(folder) / npy_file_name(name);
    write_npy(path, output);
    line += " -> " + path;
  }
  std::puts(line.c_str());
}

/// Open MPI and MPICH say so in the environment.
bool is_started_by_mpi() { return std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMI_SIZE"); }

}  // namespace

runtime::Executable load_file(const CallOptions& options) {
  return runtime::Executable::load(options.file, {.threads = options.threads});
}

runtime::Context make_context(const runtime::Executable& executable, const CallOptions& options, bool mpi) {
  runtime::Context context(executable, {.threads = options.threads, .mpi = mpi});
  if (!options.entry.empty()) context.select_entry(executable.find_entry(options.entry));
  return context;
}

std::optional<std::string> input_path(const CallOptions& options, const std::string& name) {
  if (options.input_files.contains(name)) return options.input_files.at(name);
  if (options.input_folder.empty()) return std::nullopt;
  return fs::path(options.input_folder) / npy_file_name(name);
}

bool is_given(const CallOptions& options, const std::string& name) {
  const std::optional<std::string> path = input_path(options, name);
  return options.input_files.contains(name) || (path && fs::exists(*path));
}

void expect_no_other_value(const CallOptions& options, const std::string& frozen_input, int64_t fingerprint) {
  if (!is_given(options, frozen_input)) return;
  const Array value = read_npy(*input_path(options, frozen_input), std::nullopt);
  if (exec_format::fingerprint(value.dtype(), value.shape(), value.bytes()) != fingerprint)
    loader::refuse_frozen_input(frozen_input, fingerprint == 0);
}

std::vector<Array> read_inputs(const runtime::Context& context, const CallOptions& options) {
  std::vector<kiln_tensor_info> all = context.entry().inputs();
  std::ranges::copy(context.entry().streamed_inputs(), std::back_inserter(all));
  auto unclaimed = options.input_files;
  for (const fb::FrozenInput* frozen : exec_format::or_empty(description(context).frozen_inputs())) {
    expect_no_other_value(options, frozen->name()->str(), frozen->fingerprint());
    unclaimed.erase(frozen->name()->str());
  }
  for (const auto& [name, file] : unclaimed)
    loader::find_by_name("input", all, name);  // Refuses a stray name.
  std::vector<Array> inputs;
  inputs.reserve(all.size());
  for (const kiln_tensor_info& info : all) inputs.push_back(read_input(info, options));
  return inputs;
}

std::string type_text(const runtime::TensorView& tensor) {
  return loader::type_text(tensor.dtype, tensor.shape);
}

void run(const runtime::Executable& executable, const RunOptions& options) {
  runtime::Context context = make_context(executable, options, is_started_by_mpi());
  const runtime::Entry entry = context.entry();
  const std::vector<Array> inputs = read_inputs(context, options);
  if (options.inputs_are_stacked || has_feeds(entry)) {
    for (const auto& [name, output] : run_as_stream(context, inputs, options.inputs_are_stacked))
      if (context.mpi_rank() == 0) report_output(name, output.view(), options.output_folder);
    return;
  }
  for (size_t i = 0; i < inputs.size(); ++i) context.set_input(i, inputs[i].view());
  context.run();
  for (size_t i = 0; const kiln_tensor_info& output : entry.outputs())
    if (context.mpi_rank() == 0) report_output(output.name, context.output(i++), options.output_folder);
}

}  // namespace kiln::tools
