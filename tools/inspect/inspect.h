#pragma once

#include <string>

#include "kiln/tools/report/free_dimensions.h"

namespace kiln::tools {

struct InspectOptions {
  std::string file;
  std::string entry;
  DimensionValues dims;
  bool is_of_gpu_program = false;
  bool json = false;
  bool lists_steps = false;
  std::string html_file;
};

/// Checks a .kiln file and describes it on standard output, without running its code.
void inspect(const InspectOptions& options);

/// What `kiln compile` says of the file that it has written.
void print_choices(const std::string& path);

/// The options that a .kiln file was compiled with, as JSON.
std::string recorded_options(const std::string& path);

}  // namespace kiln::tools
