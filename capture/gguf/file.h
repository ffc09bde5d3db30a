// The container format of llama.cpp: named values, then tensors.
#pragma once

#include <map>
#include <variant>

#include "kiln/ir/data/array.h"

namespace kiln::gguf {

/// Lists, such as a tokenizer's, are checked but not kept.
struct List {};
using Metadatum = std::variant<int64_t, double, std::string, List>;

struct File {
  std::map<std::string, Metadatum> metadata;
  /// Views of the mapped file, outermost axis first. The last axis of a block format counts blocks.
  std::map<std::string, Array> tensors;
};

File read_file(const std::string& path);

}  // namespace kiln::gguf
