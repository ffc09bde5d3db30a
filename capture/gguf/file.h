// The container format of llama.cpp: named values, then tensors.
#pragma once

#include <nlohmann/json.hpp>

#include <map>

#include "kiln/ir/data/array.h"

namespace kiln::gguf {

/// A number, a string, or a list of any of the three. A bool is 0 or 1.
using Metadatum = nlohmann::json;

struct File {
  const Metadatum* find(const std::string& key) const {
    return metadata.contains(key) ? &metadata.at(key) : nullptr;
  }
  /// An error if there is none.
  const Literal& tensor(const std::string& name) const;

  std::map<std::string, Metadatum> metadata;
  /// They lie in the mapped file, outermost axis first. The last axis of a block format counts blocks.
  std::map<std::string, Literal> tensors;
};

/// With the tensors of the other parts, if it is one part of a split file.
File read_file(const std::string& path);

}  // namespace kiln::gguf
