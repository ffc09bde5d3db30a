#include "kiln/tools/inspect/step_work.h"

#include <algorithm>

#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/fields.h"

namespace kiln::tools {
namespace {

constexpr int64_t most_trips = 256;
/// Of evaluating expressions and visiting steps. After that, each loop is judged by one trip at unchanged
/// sizes.
constexpr int64_t most_effort = 1 << 24;

class Walk {
 public:
  Walk(const fb::Entry& entry, std::span<const int64_t> dimensions)
      : entry_(entry),
        symbols_(dimensions.begin(), dimensions.end()),
        values_(exec_format::evaluate(entry, dimensions)),
        flops_(entry.steps()->size()),
        work_(entry.steps()->size()) {
    symbols_.resize(dimensions.size() + exec_format::or_empty(entry.late_symbols()).size());
    dependents_.resize(symbols_.size());
    const std::vector<int64_t> last = exec_format::last_symbols(entry);
    for (uint32_t i = 0; i < last.size(); ++i)
      if (last[i] >= 0) dependents_[last[i]].push_back(i);
  }

  std::vector<StepWork> run() {
    visit(0, work_.size(), 1);
    for (size_t i = 0; i < work_.size(); ++i)
      work_[i].flops = static_cast<int64_t>(std::clamp(flops_[i], 0.0, 0x1p62));
    return work_;
  }

 private:
  void set(uint32_t symbol, int64_t value) {
    if (effort_ >= most_effort) return;
    symbols_[symbol] = value;
    effort_ += std::ssize(dependents_[symbol]);
    exec_format::reevaluate(entry_, dependents_[symbol], symbols_, values_);
  }

  void visit(size_t first, size_t count, double times) {
    for (size_t i = first; i < first + count; ++i, ++effort_) {
      const fb::Step& step = *entry_.steps()->Get(i);
      if (const fb::Launch* launch = step.action_as_Launch()) {
        flops_[i] += times * static_cast<double>(values_[launch->flops()]);
        for (const fb::Work* work : *launch->work())
          work_[i].scratch_bytes = std::max(work_[i].scratch_bytes, values_[work->scratch()]);
      } else if (const fb::SetSymbols* names = step.action_as_SetSymbols()) {
        for (uint32_t symbol = names->first(); const uint32_t value : *names->values())
          set(symbol++, values_[value]);
      } else if (const fb::Repeat* loop = step.action_as_Repeat()) {
        visit_loop(*loop, i + 1, times);
        i += loop->steps();
      }
    }
  }

  void visit_loop(const fb::Repeat& loop, size_t body, double times) {
    const int64_t trips = std::max<int64_t>(values_[loop.count()], 1);
    const int64_t stride = effort_ < most_effort ? (trips - 1) / most_trips + 1 : trips;
    for (int64_t trip = 0, left = trips; left > 0; trip += std::min(stride, left), left -= stride) {
      set(loop.index(), trip);
      visit(body, loop.steps(), times * static_cast<double>(std::min(stride, left)));
    }
  }

  const fb::Entry& entry_;
  std::vector<int64_t> symbols_, values_;
  std::vector<std::vector<uint32_t>> dependents_;
  std::vector<double> flops_;
  std::vector<StepWork> work_;
  int64_t effort_ = 0;
};

}  // namespace

std::vector<StepWork> work_of_steps(const fb::Entry& entry, std::span<const int64_t> dimensions) {
  return Walk(entry, dimensions).run();
}

}  // namespace kiln::tools
