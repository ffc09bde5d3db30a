#include "kiln/tools/inspect/inspect.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <filesystem>

#include "kiln/exec_format/fields.h"
#include "kiln/os/mapped_file.h"
#include "kiln/os/output_file.h"
#include "kiln/support/concat.h"
#include "kiln/tools/inspect/description.h"
#include "kiln/tools/inspect/html_report.h"
#include "kiln/tools/inspect/steps.h"
#include "kiln/tools/inspect/text_report.h"

namespace kiln::tools {
namespace {

/// A line for each option and for each product within one. A line for each number would hide them all.
std::string with_lines(const Json& value, const std::string& new_line) {
  const std::string inner = new_line + "  ";
  if (!value.is_object() || value.empty() || new_line.ends_with("    ")) return value.dump();
  std::string text;
  for (const auto& [key, item] : value.items())
    text +=
        fmt::format("{}{}{}: {}", text.empty() ? "" : ",", inner, Json(key).dump(), with_lines(item, inner));
  return '{' + text + new_line + '}';
}

}  // namespace

std::string recorded_options(const std::string& path) {
  const MappedFile file(path);
  return with_lines(Json::parse(exec_format::Reader(file.bytes(), path).description().options()->str()),
                    "\n");
}

void print_choices(const std::string& path) {
  const MappedFile file(path);
  print_brief_report(describe_executable(exec_format::Reader(file.bytes(), path), "", {}));
}

void inspect(const InspectOptions& options) {
  const MappedFile file(options.file);
  exec_format::Reader reader(file.bytes(), options.file);
  reader.check_all();
  if (options.is_of_gpu_program) {
    if (!exec_format::gpu_program_of(reader.description()))
      refuse({options.file, ": it has no program for a GPU"});
    reader.describe_gpu_program();
  }

  const Json report = describe_executable(reader, options.entry, options.dims);
  if (!options.html_file.empty()) {
    std::error_code missing;
    if (std::filesystem::equivalent(options.file, options.html_file, missing))
      refuse({options.html_file, ": the page would replace the executable"});
    write_text(options.html_file, html_report(options.file, report));
  }
  if (options.json) fmt::print("{}\n", json_text(report));
  if (options.lists_steps)
    for (const fb::Entry* entry : *reader.description().entries())
      if (entry->name()->str() == plain(report["entry"]))
        print_steps(reader.description(), *entry, options.dims);
  if (!options.json && !options.lists_steps && options.html_file.empty()) print_report(options.file, report);
}

}  // namespace kiln::tools
