#pragma once

#include <vector>

#include "kiln/runtime/execute/ports.h"

namespace kiln::loader {

/// The step that every collective comes down to. It only moves bytes: kernels do the reducing.
class Exchange {
 public:
  Exchange(const fb::Exchange& description, int replica) : description_(description), replica_(replica) {}

  void run(const Memory& memory, const Frame* frame, Ports& ports);

 private:
  const fb::Exchange& description_;
  int replica_;
  std::vector<Message> sends_, receives_;
};

}  // namespace kiln::loader
