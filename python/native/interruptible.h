#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "kiln/compiler/monitor.h"

namespace kiln::python {

/// Call this with the GIL. It runs `work` on a thread of its own, so that Ctrl-C is heard even within LLVM.
/// If a signal's handler raises, so does this at once, and the work ends when it next reports to its monitor.
/// It must therefore own all that it uses.
void run_interruptibly(std::function<void(Monitor&)> work, bool shows_progress = false);

/// The same, for work that has a result and no monitor.
template <class Work>
auto interruptibly(Work work) {
  const auto result = std::make_shared<std::optional<std::invoke_result_t<Work>>>();
  run_interruptibly([result, work = std::move(work)](Monitor& /*monitor*/) { result->emplace(work()); });
  return std::move(*result).value();
}

}  // namespace kiln::python
