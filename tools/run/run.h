// Running an executable on .npy files.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kiln/runtime.hpp"
#include "kiln/tools/npy/array.h"

namespace kiln::tools {

/// What `run` and `bench` both take.
struct CallOptions {
  std::string file;
  std::string input_folder;
  std::map<std::string, std::string> input_files;
  std::string entry;
  int threads = 0;
  bool inputs_are_stacked = false;  ///< The first axis of each file counts the elements of a stream.

  bool has_inputs() const { return !input_folder.empty() || !input_files.empty(); }
};

struct RunOptions : CallOptions {
  std::string output_folder;
};

runtime::Executable load_file(const CallOptions& options);

/// A context with the chosen entry point selected.
runtime::Context make_context(const runtime::Executable& executable, const CallOptions& options,
                              bool mpi = false);

/// Where the options say that an input is, whether or not that file exists.
std::optional<std::string> input_path(const CallOptions& options, const std::string& name);

/// Whether the options name a file for this input, or their folder has one.
bool is_given(const CallOptions& options, const std::string& name);

/// Throws if a value is given for an input that was frozen, unless it is the very one that `fingerprint` is
/// of. So the folder from which --const took a value still serves.
void expect_no_other_value(const CallOptions& options, const std::string& frozen_input, int64_t fingerprint);

/// One array for each of the entry point's inputs, in order, and then one for each of its streamed inputs.
std::vector<Array> read_inputs(const runtime::Context& context, const CallOptions& options);

/// Such as "f32[2, 3]".
std::string type_text(const runtime::TensorView& tensor);

/// Runs once, lists the outputs on standard output, and writes them to the output folder if there is one.
void run(const runtime::Executable& executable, const RunOptions& options);

}  // namespace kiln::tools
