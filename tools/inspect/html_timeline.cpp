#include "kiln/tools/inspect/html_timeline.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <set>

#include "kiln/tools/inspect/description.h"

namespace kiln::tools {
namespace {

struct Turn {
  int stage, element, device;
  double start, end;
};

/// Each turn starts once its device is free and the element has left the stage before.
std::vector<Turn> simulate(const Json& description) {
  const Json &stages = description["stages"], &schedule = description["schedule"];
  const int count = static_cast<int>(stages.size()), batch = schedule["batch"], period = schedule["period"];
  const int round = schedule["round"];
  const int elements = std::min(round > 0 ? round : std::max(2 * count + 2, 2 * batch), 64);
  std::set<std::array<int, 3>> order;
  for (int stage = 0; stage < count; ++stage)
    for (int element = 0; element < elements; ++element)
      order.insert({element / batch * period + stage, stage, element});
  std::map<int, double> devices_free, elements_free;
  std::vector<Turn> turns;
  for (const auto [time, stage, element] : order) {
    const int device = stages[stage]["device"];
    const double previous =
        schedule["name"] == "sequential" ? elements_free[element - element % batch - 1] : 0;
    const double start = std::max({devices_free[device], elements_free[element], previous});
    turns.push_back(
        {stage, element, device, start, start + std::max(stages[stage]["cycles"].get<double>(), 1.0)});
    devices_free[device] = elements_free[element] = turns.back().end;
  }
  return turns;
}

}  // namespace

Html pipeline_section(const Json& description) {
  if (description["stages"].size() == 1) return {};
  constexpr int left = 72, width = 912, row = 30;
  const std::vector<Turn> turns = simulate(description);
  const double scale = width / std::ranges::max(turns, {}, &Turn::end).end;
  const int devices = std::ranges::max(turns, {}, &Turn::device).device + 1;
  Html marks;
  for (int device = 0; device < devices; ++device)
    marks += Html::of(
        R"(<text x="{}" y="{}" text-anchor="end">device {}</text><rect class=fixed opacity=".4" x="{}" y="{}" width="{}" height="{}"/>)",
        left - 6, device * row + 18, device, left, device * row + 2, width, row - 4);
  for (const Turn& turn : turns) {
    const double x = left + turn.start * scale, length = (turn.end - turn.start) * scale;
    marks += Html::of(
        R"(<rect class="buffer {}" x="{:.1f}" y="{}" width="{:.1f}" height="{}"><title>stage {}, element {}</title></rect>)",
        turn.stage % 2 == 0 ? "computed" : "loaded", x, turn.device * row + 2, length, row - 4, turn.stage,
        turn.element);
    if (length > 16)
      marks += Html::of(R"(<text x="{:.1f}" y="{}" text-anchor="middle" style="fill: white">{}</text>)",
                        x + length / 2, turn.device * row + 19, turn.element);
  }
  return Html::of(R"(<h2>Pipeline, {}</h2>
<p>The first elements of a stream, by the compiler's estimates. Grey is a bubble: the device has nothing to do.</p>
<svg viewBox="0 0 1000 {}" role="img">{}</svg>
{})",
                  plain(description["schedule"]["name"]), devices * row, marks,
                  Html::table(">>>>>>", stage_rows(description)));
}

}  // namespace kiln::tools
