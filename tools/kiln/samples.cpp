#include "kiln/tools/kiln/samples.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "kiln/compiler/calibration/calibration.h"
#include "kiln/tools/kiln/commands.h"

namespace kiln::tools {
namespace {

namespace fs = std::filesystem;

/// Without hidden files, and with "2" before "10".
std::vector<fs::path> contents_of(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> paths;
  for (const fs::directory_entry& item : fs::directory_iterator(folder, error))
    if (!item.path().filename().string().starts_with('.')) paths.push_back(item.path());
  if (error) fail("calibration: cannot read {}: {}", folder.string(), error.message());
  std::ranges::sort(
      paths, [](const fs::path& a, const fs::path& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return paths;
}

bool holds_arrays(const fs::path& path) {
  std::error_code gone;
  return fs::is_directory(path, gone) && std::ranges::any_of(contents_of(path), [](const fs::path& file) {
           return file.extension() == ".npy";
         });
}

int64_t given_inputs(const CallOptions& folder, const Entry& entry) {
  return std::ranges::count_if(entry.input_names, std::bind_front(is_given, folder));
}

Sample read_sample(const CallOptions& folder, const Module& module) {
  const auto entry = std::ranges::min_element(module.entries, {}, [&](const Entry& each) {
    const int64_t given = given_inputs(folder, each);
    return std::pair(given == 0, std::ssize(each.input_names) - given);
  });
  Sample sample{.label = folder.input_folder, .entry = static_cast<size_t>(entry - module.entries.begin())};
  for (const Value* input : entry->graph.inputs()) {
    const std::string& name = entry->input_names[input->index()];
    const std::string path = input_path(folder, name).value_or("");
    if (!is_given(folder, name))
      fail("calibration: input '{}': expected {} in {}, which is missing", name, input->type(), path);
    sample.inputs.push_back(read_array(path, input->dtype()));
  }
  return sample;
}

}  // namespace

CompileOptions with_samples(const CommandOptions& options, const Module& module) {
  CompileOptions complete = options;
  const std::string& root = options.calibration_folder;
  if (root.empty()) return complete;
  std::vector<fs::path> folders = contents_of(root);
  std::erase_if(folders, std::not_fn(holds_arrays));
  const auto has_inputs_here = [&](const Entry& entry) {
    return given_inputs({.input_folder = root}, entry) > 0;
  };
  if (folders.empty() ? holds_arrays(root) : std::ranges::any_of(module.entries, has_inputs_here))
    folders.insert(folders.begin(), root);
  if (folders.empty()) fail("calibration: {} has no .npy files, and no folders of them", root);
  folders.resize(std::min(folders.size(), Calibration::most_samples));

  Calibration calibration;
  for (const fs::path& folder : folders)
    calibration.samples.push_back(read_sample({.input_folder = folder}, module));
  complete.precision.calibration = std::make_shared<Calibration>(std::move(calibration));
  return complete;
}

}  // namespace kiln::tools
