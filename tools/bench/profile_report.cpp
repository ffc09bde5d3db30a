#include "kiln/tools/bench/profile_report.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "kiln/support/concat.h"
#include "kiln/tools/bench/limits.h"
#include "kiln/tools/bench/timing.h"

namespace kiln::tools {
namespace {

constexpr size_t most_printed_kernels = 15, most_printed_sources = 3, most_columns = 140;

double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }

/// One step, or several together, in one run.
struct Total {
  std::string name;
  std::vector<std::string> sources;
  int steps = 0;
  double ms = 0;
  double moving_ms = 0;  // differs for a transfer on an IO worker
  double flops = 0, bytes = 0;

  double gflops() const { return ratio(flops, ms * 1e6); }
  double gigabytes_per_second() const { return ratio(bytes, moving_ms * 1e6); }

  void add(const StepProfile& step) {
    const double median = quantile(step.times_ms, 0.5);
    std::vector<double> io_ms(step.io_spans.size());
    std::ranges::transform(step.io_spans, io_ms.begin(), &IoSpan::ms);
    if (steps++ == 0) sources = step.sources;
    ms += median;
    moving_ms += io_ms.empty() ? median : quantile(io_ms, 0.5);
    flops += static_cast<double>(step.flops);
    bytes += static_cast<double>(step.bytes);
  }
};

Total total_of(std::span<const StepProfile> steps) {
  Total total;
  for (const StepProfile& step : steps) total.add(step);
  return total;
}

/// The costliest first.
std::vector<Total> totals_by(const Profile& profile, std::string (*name_of)(const StepProfile&)) {
  std::map<std::string, Total> by_name;
  for (const StepProfile& step : profile.steps) by_name[name_of(step)].add(step);
  std::vector<Total> totals;
  for (const auto& [name, total] : by_name)
    if (total.ms > 0) totals.emplace_back(total).name = name;
  std::ranges::stable_sort(totals, std::greater{}, &Total::ms);
  return totals;
}

/// A kernel is named for what it is built around, and numbered.
std::string family_of(const StepProfile& step) {
  const size_t last = step.kernel.find_last_not_of("0123456789");
  return last + 1 < step.kernel.size() && step.kernel[last] == '_' ? step.kernel.substr(0, last)
                                                                   : step.kernel;
}

std::string abridged(std::span<const std::string> sources) {
  if (sources.size() <= most_printed_sources) return comma_separated(sources);
  return fmt::format("{} and {} more", comma_separated(sources.first(most_printed_sources)),
                     sources.size() - most_printed_sources);
}

struct Limits {
  double gflops, gigabytes_per_second;

  std::string nearest_to(const Total& total) const {
    const double arithmetic = total.gflops() / gflops,
                 memory = total.gigabytes_per_second() / gigabytes_per_second;
    if (arithmetic == 0 && memory == 0) return "";
    return fmt::format("{:.0f}% of {}", 100 * std::max(arithmetic, memory),
                       arithmetic > memory ? "arithmetic" : "memory    ");
  }
};

/// The memory's limit is that for as many bytes as a run touches, which may fit in a cache.
Limits measure_limits(const Total& run, int threads) {
  constexpr int attempts = 3;
  constexpr double fewest_bytes = 1 << 20, most_bytes = 256 << 20;
  const auto bytes = static_cast<size_t>(std::clamp(run.bytes, fewest_bytes, most_bytes));
  return {multiply_add_peaks(threads, attempts).front().gflops, read_bandwidth(threads, bytes, attempts)};
}

}  // namespace

void print_totals(const Profile& profile, int threads) {
  const Total run = total_of(profile.steps);
  const std::optional<Limits> limits =
      threads > 0 ? std::optional(measure_limits(run, threads)) : std::nullopt;
  const std::string limit_heading = limits ? "nearest limit" : "";
  const auto row = [&](const Total& total) -> std::vector<std::string> {
    return {total.name,
            std::to_string(total.steps),
            fmt::format("{:.3f}", total.ms),
            fmt::format("{:.1f}%", 100 * ratio(total.ms, run.ms)),
            fmt::format("{:.1f}", total.gflops()),
            fmt::format("{:.1f}", total.gigabytes_per_second()),
            limits ? limits->nearest_to(total) : ""};
  };
  Table families("<>>>>>>");
  families.add({"family", "steps", "ms", "share", "GFLOP/s", "GB/s", limit_heading});
  for (const Total& family : totals_by(profile, family_of)) families.add(row(family));
  families.print(limits ? fmt::format("Time by family, where the limits are {:.0f} GFLOP/s of f32 arithmetic "
                                      "and {:.0f} GB/s of memory",
                                      limits->gflops, limits->gigabytes_per_second)
                        : "Time by family, from the device's timestamps");

  const std::vector<Total> all = totals_by(profile, [](const StepProfile& step) { return step.kernel; });
  const size_t shown = std::min(all.size(), most_printed_kernels);
  Table kernels("<>>>>>><");
  kernels.add(
      {"kernel", "steps", "ms", "share", "GFLOP/s", "GB/s", limit_heading, "sources of its first step"});
  for (const Total& kernel : std::span(all).first(shown)) {
    std::vector<std::string> cells = row(kernel);
    cells.push_back(abridged(kernel.sources));
    kernels.add(std::move(cells));
  }
  kernels.print(
      shown < all.size() ? fmt::format("The costliest {} of {} kernels", shown, all.size()) : "Kernels",
      most_columns);
}

void print_steps(const Profile& profile) {
  const double run_ms = total_of(profile.steps).ms;
  Table table(">>>>><<");
  table.add({"step", "median us", "share", "GFLOP/s", "GB/s", "kernel", "sources"});
  for (size_t i = 0; const StepProfile& step : profile.steps) {
    const Total total = total_of({&step, 1});
    table.add({profile.steps.back().stage > 0 ? concat({step.stage, ".", i}) : std::to_string(i),
               fmt::format("{:.1f}", total.ms * 1000), fmt::format("{:.1f}%", 100 * ratio(total.ms, run_ms)),
               fmt::format("{:.1f}", total.gflops()), fmt::format("{:.1f}", total.gigabytes_per_second()),
               step.kernel, abridged(step.sources)});
    ++i;
  }
  table.print("Steps");
}

Json profile_json(const Profile& profile) {
  const double run_ms = total_of(profile.steps).ms;
  Json steps = Json::array();
  for (const StepProfile& step : profile.steps) {
    const Total total = total_of({&step, 1});
    steps.push_back({{"kernel", step.kernel},
                     {"stage", step.stage},
                     {"median_ms", total.ms},
                     {"share", ratio(total.ms, run_ms)},
                     {"gflops", total.gflops()},
                     {"gb_per_second", total.gigabytes_per_second()},
                     {"sources", step.sources}});
  }
  return steps;
}

}  // namespace kiln::tools
