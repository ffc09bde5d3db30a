#include "kiln/tools/bench/bench_stream.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "kiln/exec_format/route.h"
#include "kiln/os/output_file.h"
#include "kiln/runtime/api/internal.h"
#include "kiln/support/concat.h"
#include "kiln/tools/run/run_stream.h"

namespace kiln::tools {
namespace {

using runtime::StageTime;

constexpr size_t most_timed_turns = 20'000;

Json describe_stages(const std::vector<StageTime>& turns, const exec_format::Route& route) {
  std::map<std::pair<int, int>, std::vector<StageTime>> by_stage;
  for (const StageTime& turn : turns) by_stage[{turn.replica, turn.stage}].push_back(turn);
  Json stages = Json::array();
  for (const auto& [key, own] : by_stage) {
    std::vector<double> times_ms;
    double busy_ms = 0, queued = 0;
    for (const StageTime& turn : own) {
      busy_ms += times_ms.emplace_back(milliseconds(turn.end - turn.start));
      queued += turn.queued;
    }
    stages.push_back({{"replica", key.first},
                      {"stage", key.second},
                      {"device", route.stages[key.second].device},
                      {"median_ms", quantile(times_ms, 0.5)},
                      {"busy_share", busy_ms / milliseconds(own.back().end - own.front().start)},
                      {"mean_queued", queued / own.size()}});
  }
  return stages;
}

/// A process for each replica and a thread for each device, whose gaps are drawn as bubbles.
Json trace_of(const std::vector<StageTime>& turns, const exec_format::Route& route,
              Clock::time_point origin) {
  Json events = Json::array();
  std::map<std::pair<int, int>, Clock::time_point> idle_since;
  for (const StageTime& turn : turns) {
    const int device = route.stages[turn.stage].device;
    const auto add = [&](const char* phase, const std::string& name, Clock::time_point start,
                         Clock::time_point end, const Json& args) {
      events.push_back({{"name", name},
                        {"ph", phase},
                        {"pid", turn.replica},
                        {"tid", device},
                        {"ts", milliseconds(start - origin) * 1000},
                        {"dur", milliseconds(end - start) * 1000},
                        {"args", args}});
    };
    const auto [since, is_first] = idle_since.try_emplace({turn.replica, device}, origin);
    if (is_first) {
      add("M", "process_name", origin, origin, {{"name", concat({"replica ", turn.replica})}});
      add("M", "thread_name", origin, origin, {{"name", concat({"device ", device})}});
    }
    add("X", "bubble", std::exchange(since->second, turn.end), turn.start, Json::object());
    add("X", concat({"stage ", turn.stage}), turn.start, turn.end, {{"element", turn.element}});
    add("C", concat({"queue of stage ", turn.stage}), turn.start, turn.start, {{"elements", turn.queued}});
  }
  return {{"traceEvents", events}};
}

}  // namespace

Measurement measure_stream(runtime::Context& context, const std::vector<Array>& inputs, double seconds,
                           Json& stages, const std::string& trace_file) {
  const runtime::Entry entry = context.entry();
  const std::vector<kiln_tensor_info> infeeds = entry.streamed_inputs(), outfeeds = entry.streamed_outputs();
  std::vector<runtime::TensorView> element(entry.inputs().size());
  for (size_t i = 0; i < element.size(); ++i) element[i] = inputs[i].view();

  const Clock::time_point start = Clock::now();
  runtime::Stream stream = open_timed_stream(context, {}, most_timed_turns);
  std::mutex mutex;
  std::deque<Clock::time_point> pushes, pops;
  // The first infeed and the first outfeed are timed, or else the entry point's own inputs and outputs.
  const auto note = [&](std::deque<Clock::time_point>& times, bool is_timed) {
    const std::scoped_lock lock(mutex);
    if (is_timed) times.push_back(Clock::now());
  };
  std::vector<std::function<void()>> pushers, poppers{[&] {
    while (stream.pop()) note(pops, outfeeds.empty());
  }};
  const auto push_repeatedly = [&](const auto& push, bool is_timed) {
    pushers.emplace_back([&, push, is_timed] {
      repeat_for(seconds * (1 + warm_up_share), SIZE_MAX, [&] {
        // A queue that the program has stopped reading must not keep the time from running out.
        try {
          push(std::max(seconds, 1.0));
          note(pushes, is_timed);
        } catch (const runtime::Error& error) {
          if (error.status() != KILN_TIMED_OUT) throw;
        }
      });
    });
  };
  if (!element.empty() || infeeds.empty())
    push_repeatedly([&](double timeout) { stream.push(element, timeout); }, infeeds.empty());
  for (size_t i = 0; i < infeeds.size(); ++i)
    push_repeatedly(
        [&, i](double timeout) { stream.push(infeeds[i].name, inputs[element.size() + i].view(), timeout); },
        i == 0);
  for (size_t i = 0; i < outfeeds.size(); ++i)
    poppers.emplace_back([&, i] {
      while (stream.pop(outfeeds[i].name)) note(pops, i == 0);
    });
  drive(stream, pushers, poppers);
  if (pops.empty()) refuse({"nothing came out of the stream"});

  Measurement result{milliseconds(pops.front() - start)};
  const auto warm = static_cast<size_t>(pops.size() * warm_up_share);
  for (size_t i = warm; i < pops.size(); ++i)
    result.latencies_ms.push_back(
        std::max(milliseconds(pops[i] - pushes[i * pushes.size() / pops.size()]), 0.0));
  // A few elements may all come out at once.
  result.items_per_second = warm > 0
                                ? 1000.0 * (pops.size() - 1 - warm) / milliseconds(pops.back() - pops[warm])
                                : 1000.0 * pops.size() / milliseconds(pops.back() - start);

  const exec_format::Route route(description(context));
  const std::vector<StageTime> turns = stage_times(stream);
  stages = describe_stages(turns, route);
  if (!trace_file.empty()) write_text(trace_file, json_text(trace_of(turns, route, start)));
  return result;
}

}  // namespace kiln::tools
