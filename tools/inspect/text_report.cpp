#include "kiln/tools/inspect/text_report.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "kiln/support/concat.h"
#include "kiln/support/dimension_names.h"
#include "kiln/tools/inspect/description.h"
#include "kiln/tools/inspect/error_budget.h"

namespace kiln::tools {
namespace {

constexpr size_t most_listed = 12;
constexpr size_t terminal_columns = 100;

/// With control characters escaped, so that a model's text cannot drive the terminal.
std::string printable(const Json& text) {
  std::string escaped = json_text(text);
  escaped = escaped.substr(1, escaped.size() - 2);
  for (size_t at = 0; (at = escaped.find('\\', at)) != std::string::npos; ++at)
    if (escaped[at + 1] == '"' || escaped[at + 1] == '\\') escaped.erase(at, 1);
  return escaped;
}

/// One for all the dimensions that the model calls by one name.
std::vector<Json> declared_dimensions(const Json& report) {
  std::vector<Json> dimensions = report["dimensions"];
  std::erase_if(dimensions, [](const Json& dimension) {
    return declared_name(plain(dimension["name"])) != plain(dimension["name"]);
  });
  return dimensions;
}

void print_signature(const Json& report) {
  Table signature("<<<");
  for (const auto& [key, role] : {std::pair{"inputs", "input"},
                                  {"outputs", "output"},
                                  {"streamed_inputs", "streamed input"},
                                  {"streamed_outputs", "streamed output"},
                                  {"variables", "variable"}})
    for (const Json& tensor : report[key])
      signature.add({role, plain(tensor["name"]),
                     fmt::format("{}[{}]", plain(tensor["dtype"]), comma_separated(tensor["shape"], plain))});
  for (const Json& dimension : declared_dimensions(report)) {
    std::string range = plain(dimension["min"]) +
                        (dimension["max"].is_null() ? " or more" : " to " + plain(dimension["max"]));
    for (const Json& rule : report["size_rules"].value(plain(dimension["name"]), Json::array()))
      range += "; " + plain(rule);
    if (dimension["name"] == report["batch_dimension"]) range += "; calls are independent along it";
    signature.add({"dimension", plain(dimension["name"]), range});
  }
  const std::string among =
      report["entries"].size() > 1 ? " (of " + comma_separated(report["entries"], plain) + ")" : "";
  signature.print("Entry point " + plain(report["entry"]) + among, terminal_columns);
}

void print_checks(const Json& report) {
  Table checks("<<");
  std::set<std::string> rules;
  for (const Json& check : report["checks"]) {
    const std::string rule = plain(check[check["is_readable"] ? "text" : "reason"]);
    if (rules.insert(rule).second && rules.size() <= most_listed) checks.add({rule, plain(check["source"])});
  }
  if (rules.size() > most_listed) checks.add({fmt::format("and {} more", rules.size() - most_listed)});
  checks.print("Checked in each call", terminal_columns);
}

void print_metadata(const Json& report) {
  Table metadata("<<");
  for (const auto& [key, value] : report["metadata"].items())
    if (key != "kiln.onnx") metadata.add({printable(key), printable(value)});
  metadata.print("Metadata", terminal_columns);
}

void print_segments(const Json& report) {
  std::vector<std::string> contents(report["segments"].size(), "weights");
  for (const Json& image : report["images"]) {
    if (image["segment"] >= 0)
      contents[image["segment"].get<size_t>()] = "code for " + plain(image["target"]);
    auto overlay = report["overlays"].begin();
    for (const size_t segment : image["overlay_segments"])
      contents[segment] = fmt::format("overlay {} for {}", plain(*overlay++), plain(image["target"]));
  }

  Table segments("<><");
  auto content = contents.begin();
  for (const Json& segment : report["segments"])
    segments.add({*content++, size_text(segment["bytes"]),
                  segment["compressed"] ? "compressed to " + size_text(segment["stored_bytes"])
                  : segment["remote"]   ? "read as it is needed"
                                        : ""});
  segments.print("Segments");
}

void print_gpu_needs(const Json& report) {
  if (report["has_gpu_program"])
    fmt::print("\nThe file also has a program for a GPU, which --gpu describes.\n");
  if (!report["is_for_gpu"]) return;
  Table needs("<<");
  for (const Json& image : report["images"])
    needs.add({plain(image["target"]),
               image["features"].empty() ? "nothing" : comma_separated(image["features"], plain)});
  needs.print("What each image needs beyond what Kiln asks of every GPU", terminal_columns);
}

void print_memory_plan(const Json& report) {
  const std::string assumed = comma_separated(declared_dimensions(report), [](const Json& dimension) {
    return plain(dimension["name"]) + " = " + plain(dimension["assumed"]);
  });
  Table plan("<><");
  plan.add(
      {"arena", size_text(report["arena_bytes"]),
       fmt::format("for {}, of which at most {} are live at once",
                   counted(report["allocations"].size(), "buffer"), size_text(report["peak_live_bytes"]))});
  plan.add({"scratch", size_text(report["scratch_bytes"]),
            report["is_for_gpu"] ? "for all workgroups" : "for each thread"});
  plan.print(assumed.empty() ? "Memory plan" : "Memory plan at " + assumed, terminal_columns);

  std::vector<Json> buffers = largest_first(report["allocations"], "bytes");
  buffers.resize(std::min(buffers.size(), most_listed));
  Table largest(">>><");
  if (!buffers.empty()) largest.add({"size", "offset", "steps", "source"});
  for (const Json& buffer : buffers)
    largest.add({size_text(buffer["bytes"]), plain(buffer["offset"]),
                 plain(buffer["first_step"]) + "-" + plain(buffer["last_step"]), plain(buffer["source"])});
  largest.print("Largest buffers", terminal_columns);
}

void print_stages(const Json& report) {
  if (report["replicas"] > 1) fmt::print("\n{} replicas\n", plain(report["replicas"]));
  if (report["stages"].size() == 1) return;
  Table stages(">>>>>>");
  for (const auto& row : stage_rows(report)) stages.add(row);
  stages.print(fmt::format("Pipeline, {}{}", plain(report["schedule"]["name"]),
                           report["can_stall"] ? ", which can stall" : ""));
}

void print_budget(const Json& report) {
  Table uses("<><");
  int64_t total = 0;
  for (const Json& use : report["memory_uses"]) {
    total += use["bytes"].get<int64_t>();
    if (use["kind"] == "not covered")
      uses.add({use["kind"], "", printable(use["source"]) + ", which has no bound"});
    else if (use["bytes"] > 0)
      uses.add({use["kind"], size_text(use["bytes"]),
                use["kind"] == "scratch" && !report["is_for_gpu"]
                    ? "for a worker limit of " + plain(report["worker_limit"])
                    : ""});
  }
  if (total > 0)
    uses.print(
        fmt::format("Resident: {} of a budget of {}", size_text(total), size_text(report["memory_budget"])));

  std::map<std::string, std::pair<int64_t, int64_t>> counts_and_bytes;
  Table sweeps("><");
  size_t sweep_count = 0;
  for (const Json& saving : report["memory_savings"]) {
    if (saving["kind"] == "sliced") {
      if (++sweep_count <= most_listed)
        sweeps.add({saving["bytes"] > 0 ? size_text(saving["bytes"]) : "no bound", plain(saving["source"])});
      continue;
    }
    auto& [count, bytes] = counts_and_bytes[saving["kind"]];
    ++count;
    bytes += saving["bytes"].get<int64_t>();
  }
  if (sweep_count > most_listed) sweeps.add({"", fmt::format("and {} more", sweep_count - most_listed)});
  sweeps.print("Run slice by slice: the largest tensor of each loop, and its rows", terminal_columns);

  Table savings("<><");
  for (const auto& [kind, sum] : counts_and_bytes)
    savings.add({kind, size_text(sum.second), "in " + counted(sum.first, "tensor")});
  int64_t spill_bytes = 0;
  for (const Json& buffer : report["remote_buffers"]) spill_bytes += buffer["bytes"].get<int64_t>();
  if (spill_bytes > 0) savings.add({"spill file", size_text(spill_bytes), "for each context"});
  if (report["io_workers"] > 0) savings.add({"IO workers", plain(report["io_workers"]), "for each context"});
  savings.print("Not kept in memory");
}

void print_error_budget(const Json& report, bool lists_products) {
  const std::optional<ErrorBudget> budget = ErrorBudget::of(report);
  if (!budget) return;
  const auto print = [](const std::string& title, const char* alignments, ErrorBudget::Rows rows) {
    Table table(alignments);
    for (std::vector<std::string>& row : rows) {
      std::ranges::transform(row, row.begin(), printable);
      table.add(row);
    }
    table.print(title, terminal_columns);
  };
  fmt::print("\n{}\n", budget->title);
  for (const std::string& sentence : budget->sentences) fmt::print("  {}\n", sentence);
  print("Formats", "<>>>", budget->formats);
  print("Measured errors", "><", budget->errors);
  if (lists_products && !budget->formats.empty()) print("Products", "<<>>>", budget->products);
}

}  // namespace

void print_report(const std::string& file_name, const Json& report) {
  fmt::print("{}: {}, {} in {}, compiled by Kiln {}\n", file_name, size_text(report["file_bytes"]),
             counted(report["kernels"].size(), "kernel"), counted(step_count(report), "step"),
             plain(report["compiler_version"]));
  print_signature(report);
  print_checks(report);
  print_metadata(report);
  print_segments(report);
  print_gpu_needs(report);
  print_stages(report);
  print_memory_plan(report);
  print_budget(report);
  print_error_budget(report, /*lists_products=*/true);
}

void print_brief_report(const Json& report) {
  print_stages(report);
  print_budget(report);
  print_error_budget(report, /*lists_products=*/false);
}

}  // namespace kiln::tools
