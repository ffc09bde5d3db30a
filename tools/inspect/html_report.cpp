#include "kiln/tools/inspect/html_report.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>

#include "kiln/support/concat.h"
#include "kiln/tools/inspect/description.h"
#include "kiln/tools/inspect/error_budget.h"
#include "kiln/tools/inspect/html_timeline.h"

namespace kiln::tools {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr size_t most_listed_tensors = 15;

constexpr const char* page = R"(<!DOCTYPE html>
<html lang=en><meta charset=utf-8><meta name=viewport content="width=device-width">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 15px/1.45 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em }}
h1 {{ font-size: 1.5em; overflow-wrap: anywhere }} h2 {{ font-size: 1.15em; margin: 1.8em 0 .4em }}
.table {{ max-height: 28em; overflow: auto }} table {{ border-collapse: collapse }}
td, th {{ padding: .15em 1.4em .15em 0; border-bottom: 1px solid #8883; vertical-align: top }}
th {{ position: sticky; top: 0; background: Canvas }}
.text {{ text-align: left }} .text:last-child {{ overflow-wrap: anywhere }} .text:not(:last-child) {{ white-space: nowrap }}
.number {{ text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }}
svg {{ width: 100%; font-size: 12px }} text {{ fill: currentColor }} .grid {{ stroke: #8884 }}
.limit {{ stroke: currentColor; stroke-dasharray: 6 4 }}
.fixed {{ fill: #adb5bd; color: #adb5bd }} .computed {{ fill: #e8590c; color: #e8590c }} .loaded {{ fill: #1c7ed6; color: #1c7ed6 }}
.buffer {{ stroke: Canvas; stroke-width: .3 }} .buffer:hover {{ fill: #fab005 }}
</style>
<h1>{0}</h1>
{1}</html>
)";

/// Bytes against steps.
class Chart {
 public:
  Chart(size_t steps, int64_t top) : steps_(std::max<size_t>(steps, 1)), top_(std::max<int64_t>(top, 1)) {}

  /// The area under a value for each step.
  void area(const char* style, const std::vector<int64_t>& bytes) {
    std::string path = fmt::format("M{:.1f} {:.1f}", x(0), y(0));
    for (size_t step = 0; step < bytes.size(); ++step)
      path += fmt::format("V{:.1f}H{:.2f}", y(bytes[step]), x(step + 1));
    marks_ += Html::of(R"(<path class={} d="{}V{:.1f}Z"/>)", style, path, y(0));
  }

  void box(const char* style, size_t first_step, size_t end_step, int64_t offset, int64_t bytes,
           const std::string& label) {
    marks_ += Html::of(
        R"(<rect class="buffer {}" x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}"><title>{}</title></rect>)",
        style, x(first_step), y(offset + bytes), x(end_step) - x(first_step), y(0) - y(bytes), label);
  }

  void limit(int64_t bytes, const std::string& label) {
    marks_ += Html::of(R"({}<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", line("limit", bytes),
                       right, y(bytes) - 5, label);
  }

  Html finish() const {
    Html axes;
    const auto spacing = static_cast<int64_t>(std::bit_ceil<uint64_t>(top_ / 6 + 1));
    for (int64_t tick = 0; tick <= top_ / spacing; ++tick) {
      const int64_t bytes = tick * spacing;
      axes += Html::of(R"({}<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", line("grid", bytes),
                       left - 6, y(bytes) + 4, size_text(bytes));
    }
    for (size_t step = 0; step <= steps_; step += std::bit_ceil(steps_ / 10 + 1))
      axes += Html::of(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}{}</text>)", x(step), bottom + 17,
                       step == 0 ? "step " : "", step);
    return Html::of(R"(<svg viewBox="0 0 1000 {}" role="img">{}{}</svg>)", bottom + 24, axes, marks_);
  }

 private:
  static constexpr int left = 72, right = 984, top = 22, bottom = 290;

  double x(size_t step) const { return left + 1.0 * (right - left) * step / steps_; }
  double y(int64_t bytes) const { return bottom - 1.0 * (bottom - top) * bytes / top_; }
  Html line(const char* style, int64_t bytes) const {
    return Html::of(R"(<path class={} d="M{} {:.1f}H{}"/>)", style, left, y(bytes), right);
  }

  size_t steps_;
  int64_t top_;
  Html marks_;
};

Html key(const char* style, const char* meaning) {
  return Html::of("<span class={}>&#9632;</span> {} &ensp;", style, meaning);
}

Html summary(const Json& report) {
  const std::string assumed = comma_separated(report["dimensions"], [](const Json& dimension) {
    return plain(dimension["name"]) + " = " + plain(dimension["assumed"]);
  });
  return Html::of(
      "<p>Entry point <b>{}</b>{}: {}. The arena takes {}, and at most {} of it is live at once.</p>\n",
      plain(report["entry"]), assumed.empty() ? "" : " at " + assumed, counted(step_count(report), "step"),
      size_text(report["arena_bytes"]), size_text(report["peak_live_bytes"]));
}

Html live_memory(const Json& report) {
  Json loaded = Json::array();
  for (const Json& buffer : report["allocations"])
    if (buffer["loaded"]) loaded.push_back(buffer);
  Rows uses{{"Resident", "Size"}};
  int64_t fixed = 0;
  for (const Json& use : report["memory_uses"]) {
    if (use["bytes"] > 0) uses.push_back({use["kind"], size_text(use["bytes"])});
    if (use["kind"] == "not covered")
      uses.push_back({plain(use["source"]), "not covered, since it has no bound"});
    if (use["kind"] != "arena") fixed += use["bytes"].get<int64_t>();
  }
  const auto stacked = [&](const Json& allocations) {
    std::vector<int64_t> live = live_bytes_by_step(allocations);
    live.resize(step_count(report));
    for (int64_t& bytes : live) bytes += fixed;
    return live;
  };
  const bool has_budget = !report["memory_budget"].is_null();
  const int64_t limit = report[has_budget ? "memory_budget" : "arena_bytes"];
  Chart chart(step_count(report), limit);
  chart.area("computed", stacked(report["allocations"]));
  chart.area("loaded", stacked(loaded));
  chart.area("fixed", stacked(Json::array()));
  chart.limit(limit, (has_budget ? "budget: " : "arena: ") + size_text(limit));
  return Html::of("<h2>Live memory</h2>\n<p>{}{}{}</p>\n{}\n{}", key("computed", "computed"),
                  loaded.empty() ? Html() : key("loaded", "read from a file"),
                  has_budget ? key("fixed", "outside the arena") : Html(), chart.finish(),
                  has_budget ? Html::table("<>", uses) : Html());
}

std::string steps_of(const Json& buffer) {
  return plain(buffer["first_step"]) + " to " + plain(buffer["last_step"]);
}

Html arena_layout(const Json& report) {
  Chart chart(step_count(report), report["arena_bytes"]);
  for (const Json& buffer : report["allocations"])
    chart.box(buffer["loaded"] ? "loaded" : "computed", buffer["first_step"],
              buffer["last_step"].get<size_t>() + 1, buffer["offset"], buffer["bytes"],
              fmt::format("{}\n{}, steps {}", plain(buffer["source"]), size_text(buffer["bytes"]),
                          steps_of(buffer)));
  return Html::of(
      "<h2>Layout of the arena</h2>\n<p>Each box is a buffer. Point at one for its name.</p>\n{}\n",
      chart.finish());
}

Html tensors_at_peak(const Json& report) {
  const std::vector<int64_t> live = live_bytes_by_step(report["allocations"]);
  const size_t peak = std::ranges::max_element(live) - live.begin();
  Rows rows{{"Size", "Steps", "Made by", "Source"}};
  for (const Json& buffer : largest_first(report["allocations"], "bytes"))
    if (buffer["first_step"] <= peak && buffer["last_step"] >= peak && rows.size() <= most_listed_tensors)
      rows.push_back({size_text(buffer["bytes"]), steps_of(buffer), buffer["loaded"] ? "a read" : "a kernel",
                      buffer["source"]});
  return Html::of("<h2>Largest tensors at the peak, step {}</h2>\n{}", peak, Html::table(">><<", rows));
}

Html savings(const Json& report) {
  Rows rows{{"Size", "Measure", "Source"}};
  for (const Json& saving : largest_first(report["memory_savings"], "bytes"))
    rows.push_back({size_text(saving["bytes"]), saving["kind"], saving["source"]});
  return Html::of("<h2>Sliced, recomputed or offloaded</h2>\n{}",
                  rows.size() > 1 ? Html::table("><<", rows) : Html::of("<p>Nothing.</p>\n"));
}

Html error_budget(const Json& report) {
  const std::optional<ErrorBudget> budget = ErrorBudget::of(report);
  if (!budget) return {};
  Html section = Html::of("<h2>{}</h2>\n", budget->title);
  for (const std::string& sentence : budget->sentences) section += Html::of("<p>{}</p>\n", sentence);
  if (budget->formats.empty()) return section;
  section += Html::table("<>>>", budget->formats);
  if (!budget->errors.empty()) section += Html::of("<br>{}", Html::table("><", budget->errors));
  section += Html::of("<br>{}", Html::table("<<>>>", budget->products));
  return section;
}

Html kernels(const Json& report) {
  Rows rows{{"Kernel", "Launches", "MFLOP", "Sources of its first launch"}};
  for (const Json& kernel : largest_first(report["launches"], "flops"))
    rows.push_back({kernel["kernel"], plain(kernel["launches"]),
                    fmt::format("{:.1f}", kernel["flops"].get<double>() / 1e6),
                    comma_separated(kernel["sources"], plain)});
  return Html::of("<h2>Kernels</h2>\n{}", Html::table("<>><", rows));
}

}  // namespace

std::string html_report(const std::string& file_name, const Json& description) {
  Html body;
  for (const auto section : {summary, error_budget, pipeline_section, live_memory, arena_layout,
                             tensors_at_peak, savings, kernels})
    body += section(description);
  return Html::of(page, file_name, body).markup();
}

}  // namespace kiln::tools
