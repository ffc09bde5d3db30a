#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "kiln/server/service/model.h"

namespace kiln::server {

/// What a client's name for a model stands for: MODEL, or MODEL:ENTRY.
struct Target {
  std::shared_ptr<Model> model;
  std::string entry;  ///< Empty for the first entry point.
};

/// The models, by name.
class Catalogue {
 public:
  explicit Catalogue(Environment& environment) : environment_(environment) {}

  /// Its model is null if there is none.
  Target find(const std::string& name) const;
  /// Throws a Refusal if there is none.
  Target at(const std::string& name) const;
  std::vector<std::shared_ptr<Model>> all() const;

  /// Adds one without files if there is none.
  std::shared_ptr<Model> model_named(const std::string& name);
  /// Forgets the models that have no files, and of which nothing is left to do, apart from those that are
  /// named.
  void drop_finished(const std::set<std::string>& kept);

 private:
  Environment& environment_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Model>> models_;
};

}  // namespace kiln::server
