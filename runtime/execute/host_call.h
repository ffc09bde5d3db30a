#pragma once

#include <vector>

#include "kiln/runtime/memory/memory.h"

namespace kiln::loader {

/// A step that runs a custom op, with room for the arguments that its function gets.
class HostCall {
 public:
  HostCall(const fb::HostCall& description, const Executable& executable);

  void run(const Memory& memory, const Frame* frame);

 private:
  const fb::HostCall& description_;
  const CustomOp& op_;
  std::vector<kiln_tensor> inputs_;
  std::vector<kiln_mutable_tensor> outputs_;
  std::vector<int64_t> sizes_;  // Of all their axes.
  std::vector<double> scalars_;
};

}  // namespace kiln::loader
