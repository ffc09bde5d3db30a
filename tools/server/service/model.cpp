#include "kiln/server/service/model.h"

#include <fmt/ranges.h>

#include <ranges>
#include <utility>

namespace kiln::server {

Model::Model(Environment& environment, std::string name)
    : scheduler(environment), generator(environment), name_(std::move(name)) {}

Model::Files Model::files() const {
  const std::scoped_lock lock(mutex_);
  return files_;
}

void Model::set_files(Files files) {
  const std::scoped_lock lock(mutex_);
  files_.swap(files);
}

std::shared_ptr<VersionFile> Model::file_for(const std::string& version) const {
  const Files all = files();
  for (const auto& file : all | std::views::reverse)
    if (file->number().empty() ||
        (version.empty() ? file->state().was_ever_loaded : file->number() == version))
      return file;
  return version.empty() && !all.empty() ? all.back() : nullptr;
}

std::shared_ptr<Version> Model::version(const std::string& name) const {
  const std::shared_ptr<VersionFile> file = file_for(name);
  const VersionFile::State state = file ? file->state() : VersionFile::State{};
  if (file && !state.version)
    throw Refusal(state.was_ever_loaded ? "the model's file has been overwritten, and does not load"
                                        : "the model's file does not load; the server's log says why",
                  Status::unavailable);
  if (state.version && (name.empty() || name == state.version->name())) return state.version;

  std::vector<std::string> names;
  for (const auto& each : versions_in_service()) names.push_back(each->name());
  throw Refusal(names.empty()
                    ? fmt::format("the model '{}' is not loaded", name_)
                    : fmt::format("the model '{}' is at version {}", name_, fmt::join(names, " and ")),
                Status::not_found);
}

std::vector<std::shared_ptr<Version>> Model::versions_in_service() const {
  std::vector<std::shared_ptr<Version>> versions;
  for (const auto& file : files())
    if (auto version = file->state().version) versions.push_back(std::move(version));
  return versions;
}

bool Model::is_idle() const {
  const Scheduler::Load inferences = scheduler.load();
  const Generator::Load generations = generator.load();
  return inferences.waiting + inferences.running + inferences.sequences + generations.waiting +
             generations.running ==
         0;
}

}  // namespace kiln::server
