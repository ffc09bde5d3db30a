#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "kiln/server/service/catalogue.h"

namespace kiln::server {

/// Fills the catalogue: with the files that the command line names, and from a folder of
/// NAME/VERSION/model.kiln. Only the thread that loads may use it.
class Repository {
 public:
  /// Throws if a named file cannot be served, or if the folder cannot be read.
  Repository(Environment& environment, Catalogue& catalogue);

  /// Loads what has come or changed in the folder, and unloads what has gone.
  void scan();
  /// These throw a Refusal unless the folder lists the name. A client's text never becomes a path otherwise.
  void load(const std::string& name);
  void unload(const std::string& name);

  /// Triton's index: each version of each model, and why it is not ready if it is not.
  json index(bool only_ready) const;

 private:
  void add_file(const std::string& path);
  std::set<std::string> names_in_folder() const;
  void expect_in_folder(const std::string& name) const;
  void follow_folder(Model& model);
  void replace_files(Model& model, const Model::Files& files);

  Environment& environment_;
  Catalogue& catalogue_;
  const std::filesystem::path folder_;
  std::set<std::string> named_files_, unloaded_;
  std::set<std::string> troubles_;  // Those of the latest scan, which are logged only once.
};

}  // namespace kiln::server
