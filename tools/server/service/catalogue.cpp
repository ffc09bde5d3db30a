#include "kiln/server/service/catalogue.h"

namespace kiln::server {

Target Catalogue::find(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  if (models_.contains(name)) return {models_.at(name)};
  const size_t colon = name.rfind(':');
  if (colon == std::string::npos || !models_.contains(name.substr(0, colon))) return {};
  return {models_.at(name.substr(0, colon)), name.substr(colon + 1)};
}

Target Catalogue::at(const std::string& name) const {
  Target target = find(name);
  if (!target.model) throw Refusal("there is no model '" + name + "'", Status::not_found);
  return target;
}

std::vector<std::shared_ptr<Model>> Catalogue::all() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Model>> models;
  models.reserve(models_.size());
  for (const auto& [name, model] : models_) models.push_back(model);
  return models;
}

std::shared_ptr<Model> Catalogue::model_named(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (!models_.contains(name)) models_.emplace(name, std::make_shared<Model>(environment_, name));
  return models_.at(name);
}

void Catalogue::drop_finished(const std::set<std::string>& kept) {
  std::vector<std::shared_ptr<Model>> finished;  // Their threads are joined outside the lock.
  const std::scoped_lock lock(mutex_);
  std::erase_if(models_, [&](const auto& named) {
    const std::shared_ptr<Model>& model = named.second;
    const bool is_finished =
        !kept.contains(named.first) && model.use_count() == 1 && model->files().empty() && model->is_idle();
    if (is_finished) finished.push_back(model);
    return is_finished;
  });
}

}  // namespace kiln::server
