#include "kiln/compiler/gpu_limits.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/target/gpu_schedule.h"

namespace kiln {

void expect_gpu_can_run(const Module& kernels, bool checks_sizes) {
  std::vector<std::string> problems;
  const auto note = [&](const Node& node, const std::optional<std::string>& reason) {
    if (!reason) return;
    const std::string problem = fmt::format("{}: {}", node.source(), *reason);
    if (std::ranges::count(problems, problem) == 0) problems.push_back(problem);
  };
  for_each_node(kernels, [&](const Node& node) {
    if (!node.as<Fused>()) return;
    for (const Node* inner : node.as<Fused>()->body->nodes()) note(*inner, why_not_on_gpu(*inner));
    if (checks_sizes) note(node, why_too_large_for_gpu(node));
  });
  if (!problems.empty()) fail("the target vulkan cannot run this model:\n  {}", fmt::join(problems, "\n  "));
}

}  // namespace kiln
