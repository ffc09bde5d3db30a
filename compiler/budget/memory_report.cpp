#include "kiln/compiler/budget/memory_report.h"

#include <algorithm>

#include "kiln/compiler/budget/tensor_sizes.h"
#include "kiln/support/byte_sizes.h"
#include "kiln/support/concat.h"

namespace kiln {
namespace {

constexpr size_t most_named_tensors = 5;

/// In the order of Saving::Kind.
constexpr auto saving_names = std::to_array<std::string_view>(
    {"streamed", "streamed in slices", "streamed by rows", "offloaded variable", "spilled", "recomputed",
     "sliced", "spilled in slices"});

/// Rounded up, and as --memory-budget takes it.
std::string budget_text(int64_t bytes) {
  const int64_t kib = ceil_div(bytes, 1 << 10).constant();
  return kib < 100 << 10 ? fmt::format("{}KiB", kib) : fmt::format("{}MiB", ceil_div(kib, 1 << 10));
}

std::unique_ptr<fb::MemoryItemT> item(std::string_view kind, std::string source, int64_t bytes) {
  return std::make_unique<fb::MemoryItemT>(fb::MemoryItemT{
      .kind = std::string(kind), .source = std::move(source), .bytes = static_cast<uint64_t>(bytes)});
}

}  // namespace

void refuse_budget(const MemoryPlan& leanest, int64_t budget) {
  auto parts = leanest.footprint.parts();
  std::erase_if(parts, [](const auto& part) { return part.second == 0; });
  const auto with_size = [](const auto& each) {
    return fmt::format("{} ({})", each.first, size_text(each.second));
  };
  std::string largest;
  for (const auto& tensor : part(largest_tensors(leanest.module, leanest.plans), 0, most_named_tensors))
    largest += "\n  " + with_size(tensor);
  fail(
      "a memory budget of {} cannot be met; the smallest that works is {}, for {}.\nThat plan may be slow, "
      "and runs on {} thread{}. "
      "The largest tensors in it are{}",
      size_text(budget), budget_text(leanest.footprint.total()), comma_separated(parts, with_size),
      leanest.footprint.workers, leanest.footprint.workers == 1 ? "" : "s", largest);
}

void record_memory_plan(const MemoryPlan& plan, const MemoryOptions& options, fb::ExecutableT& description) {
  description.memory_budget = options.budget.value_or(0);
  description.worker_limit = options.budget ? plan.footprint.workers : options.worker_limit.value_or(0);
  description.memory_uses.clear();
  description.memory_savings.clear();
  if (options.budget)
    for (const auto& [name, bytes] : plan.footprint.parts())
      description.memory_uses.push_back(item(name, "", bytes));
  for (const std::string& port : plan.footprint.left_out)
    description.memory_uses.push_back(item("not covered", port, 0));
  std::unordered_set<Literal> listed;
  for (const Saving& saving : plan.savings)
    if (saving.weight == Literal() || listed.insert(saving.weight).second)
      description.memory_savings.push_back(
          item(saving_names[static_cast<size_t>(saving.kind)], saving.source, saving.bytes));
}

}  // namespace kiln
