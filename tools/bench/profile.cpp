#include "kiln/tools/bench/profile.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "kiln/exec_format/route.h"
#include "kiln/os/output_file.h"
#include "kiln/runtime/api/internal.h"
#include "kiln/schema/executable_generated.h"
#include "kiln/support/concat.h"
#include "kiln/tools/bench/timing.h"

namespace kiln::tools {
namespace {

constexpr size_t most_profiled_runs = 2000;
constexpr size_t most_traced_runs = 20;

StepProfile describe(const fb::Executable& file, const fb::Entry& entry, const fb::Step& step) {
  if (const fb::Transfer* transfer = step.action_as_Transfer())
    return {
        .kernel = concat({transfer->on_io_worker() ? "start " : "", transfer->is_store() ? "store" : "load"}),
        .sources = {transfer->source()->str()}};
  if (const fb::TransferRows* rows = step.action_as_TransferRows())
    return {.kernel = "load rows", .sources = {rows->source()->str()}};
  if (const fb::Exchange* exchange = step.action_as_Exchange())
    return {.kernel = "exchange", .sources = {exchange->source()->str()}};
  if (const fb::CheckIndices* check = step.action_as_CheckIndices())
    return {.kernel = "check indices", .sources = {check->source()->str()}};
  if (const fb::Wait* wait = step.action_as_Wait())
    return {.kernel = "stall",
            .sources = {entry.steps()->Get(wait->transfer())->action_as_Transfer()->source()->str()}};
  if (const fb::HostCall* call = step.action_as_HostCall())
    return {.kernel = file.functions()->Get(call->function())->str(), .sources = {call->source()->str()}};
  if (!step.action_as_Launch()) {
    const std::string kind = lower_case(EnumNameAction(step.action_type()));
    return {.kernel = kind};
  }
  const fb::Launch& launch = *step.action_as_Launch();
  StepProfile profile{.kernel = file.kernel_names()->Get(launch.kernel())->str()};
  for (const flatbuffers::String* source : *launch.sources()) profile.sources.push_back(source->str());
  return profile;
}

}  // namespace

Profile measure_profile(const runtime::Executable& executable, runtime::Context& context, double seconds) {
  Profile profile;
  context.run();
  const exec_format::Route route(description(context));
  for (int index = 0; const auto& stage : route.stages) {
    for (const fb::Step* step : *stage.entry.steps())
      profile.steps.emplace_back(describe(description(executable), stage.entry, *step)).stage = index;
    ++index;
  }

  const Clock::time_point start = Clock::now();
  std::vector<runtime::StepTime> times;
  repeat_for(seconds, most_profiled_runs, [&] {
    profile.starts_ms.push_back(milliseconds(Clock::now() - start));
    times = run_timed(context);
    for (size_t i = 0; i < times.size(); ++i) {
      profile.steps[i].times_ms.push_back(milliseconds(times[i].total));
      if (const loader::IoTime& io = times[i].io; io.worker >= 0)
        profile.steps[i].io_spans.push_back(
            {io.worker, milliseconds(io.start - start), milliseconds(io.end - io.start)});
    }
  });
  for (size_t i = 0; i < times.size(); ++i) {
    profile.steps[i].flops = times[i].flops;
    profile.steps[i].bytes = times[i].bytes;
  }
  return profile;
}

void write_trace(const Profile& profile, const std::string& path) {
  Json events = Json::array();
  std::set<int> lanes{0};
  for (size_t run = 0; run < std::min(profile.starts_ms.size(), most_traced_runs); ++run) {
    double now_ms = profile.starts_ms[run];
    for (const StepProfile& step : profile.steps) {
      const auto add = [&](std::string_view name, int lane, double start_ms, double ms) {
        lanes.insert(lane);
        events.push_back(
            {{"name", name},
             {"ph", "X"},
             {"pid", 0},
             {"tid", lane},
             {"ts", start_ms * 1000},
             {"dur", ms * 1000},
             {"args",
              {{"run", run}, {"sources", step.sources}, {"flops", step.flops}, {"bytes", step.bytes}}}});
      };
      add(step.kernel, 0, now_ms, step.times_ms[run]);
      now_ms += step.times_ms[run];
      if (run < step.io_spans.size() && step.io_spans[run].worker > 0)
        add(step.kernel.substr(step.kernel.find(' ') + 1), step.io_spans[run].worker,
            step.io_spans[run].start_ms, step.io_spans[run].ms);
    }
  }
  for (const int lane : lanes)
    events.push_back({{"name", "thread_name"},
                      {"ph", "M"},
                      {"pid", 0},
                      {"tid", lane},
                      {"args", {{"name", lane == 0 ? "compute" : concat({"IO worker ", lane})}}}});
  write_text(path, json_text({{"traceEvents", events}}));
}

}  // namespace kiln::tools
