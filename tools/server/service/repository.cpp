#include "kiln/server/service/repository.h"

#include <algorithm>
#include <map>
#include <utility>

namespace kiln::server {
namespace {

namespace fs = std::filesystem;

constexpr const char* file_name = "model.kiln";

/// Hidden ones are passed over, such as those of git, or of a copy that is under way.
std::set<std::string> folders_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    if (std::error_code ignored;
        entry.is_directory(ignored) && !entry.path().filename().string().starts_with('.'))
      names.insert(entry.path().filename());
  return names;
}

/// The lowest first.
std::vector<std::string> version_numbers_in(const fs::path& folder) {
  std::vector<std::string> numbers;
  for (const std::string& name : folders_in(folder))
    if (name.find_first_not_of("0123456789") == std::string::npos && fs::exists(folder / name / file_name))
      numbers.push_back(name);
  std::ranges::stable_sort(numbers, {}, [](const std::string& number) {
    const std::string digits = number.substr(std::min(number.find_first_not_of('0'), number.size()));
    return std::pair(digits.size(), digits);
  });
  return numbers;
}

}  // namespace

Repository::Repository(Environment& environment, Catalogue& catalogue)
    : environment_(environment), catalogue_(catalogue), folder_(environment.settings.repository) {
  for (const std::string& path : environment.settings.files) add_file(path);
  if (folder_.empty()) return;
  for (const std::string& name : folders_in(folder_))
    if (named_files_.contains(name))
      throw std::runtime_error("a file and a model of the repository would both be served as '" + name + "'");
  scan();
}

void Repository::add_file(const std::string& path) {
  const std::string name = fs::path(path).stem();
  if (!named_files_.insert(name).second)
    throw std::runtime_error("two files would be served as '" + name + "'");
  const auto file = std::make_shared<VersionFile>(environment_, name, path);
  file->refresh();
  if (!file->state().version) throw std::runtime_error(file->state().failure);
  catalogue_.model_named(name)->set_files({file});
}

void Repository::scan() {
  // What cannot be read now may be back soon, as on a network's file system, so it stays as it is.
  std::set<std::string> troubles;
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const std::exception& error) {
      troubles.insert(error.what());
    }
  };
  attempt([&] {
    const std::set<std::string> names = names_in_folder();
    if (names.empty()) troubles.insert(std::string("the repository has no NAME/VERSION/") + file_name);
    for (const std::string& name : names)
      if (!unloaded_.contains(name)) attempt([&] { follow_folder(*catalogue_.model_named(name)); });
    for (const auto& model : catalogue_.all())
      if (!names.contains(model->name()) && !named_files_.contains(model->name())) replace_files(*model, {});
    catalogue_.drop_finished(names);
  });
  for (const std::string& trouble : troubles)
    if (!troubles_.contains(trouble))
      environment_.log.write(Level::error, "scan_failed", {{"error", trouble}});
  troubles_ = std::move(troubles);
}

void Repository::load(const std::string& name) {
  expect_in_folder(name);
  unloaded_.erase(name);
  const std::shared_ptr<Model> model = catalogue_.model_named(name);
  for (const auto& file : model->files()) file->forget_failure();
  follow_folder(*model);

  for (const auto& file : model->files())
    if (const std::string failure = file->state().failure; !failure.empty())
      throw Refusal("version " + file->number() + " does not load: " + failure);
}

void Repository::unload(const std::string& name) {
  const std::shared_ptr<Model> model = catalogue_.find(name).model;
  // Its folder may have gone already.
  if (!model || model->name() != name || named_files_.contains(name)) expect_in_folder(name);
  unloaded_.insert(name);
  replace_files(*catalogue_.model_named(name), {});
}

json Repository::index(bool only_ready) const {
  std::set<std::string> names = folder_.empty() ? std::set<std::string>{} : names_in_folder();
  for (const auto& model : catalogue_.all())
    if (!model->files().empty()) names.insert(model->name());

  json index = json::array();
  for (const std::string& name : names) {
    const Target target = catalogue_.find(name);
    const Model::Files files = target.model && target.entry.empty() ? target.model->files() : Model::Files{};
    for (const auto& file : files) {
      const VersionFile::State state = file->state();
      if (state.version || !only_ready)
        index.push_back({{"name", name},
                         {"version", state.version ? state.version->name() : file->number()},
                         {"state", state.version ? "READY" : "UNAVAILABLE"},
                         {"reason", state.failure}});
    }
    if (!files.empty() || only_ready) continue;
    const bool has_file = !version_numbers_in(folder_ / name).empty();
    index.push_back({{"name", name},
                     {"state", "UNAVAILABLE"},
                     {"reason", has_file ? "unloaded" : std::string("it has no VERSION/") + file_name}});
  }
  return index;
}

std::set<std::string> Repository::names_in_folder() const {
  std::set<std::string> names = folders_in(folder_);
  std::erase_if(names, [&](const std::string& name) { return named_files_.contains(name); });
  return names;
}

void Repository::expect_in_folder(const std::string& name) const {
  if (!names_in_folder().contains(name))
    throw Refusal("the repository has no model '" + name + "'", Status::not_found);
}

/// New versions are loaded before any goes out of service, so that no request falls between them.
void Repository::follow_folder(Model& model) {
  const Model::Files before = model.files();
  Model::Files files;
  for (const std::string& number : version_numbers_in(folder_ / model.name())) {
    const auto known = std::ranges::find(before, number, &VersionFile::number);
    files.push_back(known != before.end()
                        ? *known
                        : std::make_shared<VersionFile>(environment_, model.name(),
                                                        folder_ / model.name() / number / file_name, number));
    files.back()->refresh();
  }
  replace_files(model, files);
  if (files.empty()) throw Refusal("the model '" + model.name() + "' has no VERSION/" + file_name);
}

void Repository::replace_files(Model& model, const Model::Files& files) {
  const Model::Files before = model.files();
  model.set_files(files);
  for (const auto& file : before)
    if (std::ranges::count(files, file) == 0 && file->state().was_ever_loaded)
      environment_.log.write(Level::info, "unloaded", {{"model", model.name()}, {"version", file->number()}});
}

}  // namespace kiln::server
