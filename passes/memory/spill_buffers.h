#pragma once

#include <algorithm>

#include "kiln/ir/analysis/remote_buffers.h"

namespace kiln {

/// Names the remote buffers that tensors are spilled to.
class SpillBuffers {
 public:
  /// If it `merges`, a buffer that is given back serves the next tensor of its type.
  SpillBuffers(const Module& module, bool merges) : taken_(remote_buffers_of(module)), merges_(merges) {}

  /// Entries share none, since the stages of a pipeline run at the same time.
  void start_entry() { free_.clear(); }

  std::string take(const TensorType& type) {
    const auto free = std::ranges::find(free_, type, &Free::type);
    std::string name = free == free_.end() ? "" : free->name;
    if (free != free_.end()) free_.erase(free);
    while (name.empty() || taken_.contains(name)) name = fmt::format("spill#{}", count_++);
    return name;
  }

  void give_back(const std::string& name, const TensorType& type) {
    if (merges_) free_.push_back({name, type});
  }

 private:
  struct Free {
    std::string name;
    TensorType type;
  };

  const std::map<std::string, RemoteBuffer> taken_;
  const bool merges_;
  std::vector<Free> free_;
  int count_ = 0;
};

}  // namespace kiln
