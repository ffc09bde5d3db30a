#include "kiln/tools/bench/bench.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <numeric>

#include "kiln/runtime/api/internal.h"
#include "kiln/support/concat.h"
#include "kiln/tools/bench/bench_stream.h"
#include "kiln/tools/bench/generated_inputs.h"
#include "kiln/tools/bench/profile_report.h"
#include "kiln/tools/bench/timing.h"
#include "kiln/tools/run/run_stream.h"

namespace kiln::tools {
namespace {

constexpr size_t most_runs = 10'000'000;

double time_run(runtime::Context& context) {
  const Clock::time_point start = Clock::now();
  context.run();
  return milliseconds(Clock::now() - start);
}

std::vector<double> time_steady_runs(runtime::Context& context, double seconds) {
  repeat_for(seconds * warm_up_share, most_runs, [&] { context.run(); });
  std::vector<double> times_ms;
  repeat_for(seconds, most_runs, [&] { times_ms.push_back(time_run(context)); });
  return times_ms;
}

Measurement measure_calls(runtime::Context& context, double seconds) {
  Measurement result{time_run(context), time_steady_runs(context, seconds)};
  result.items_per_second = 1000.0 * result.latencies_ms.size() /
                            std::reduce(result.latencies_ms.begin(), result.latencies_ms.end());
  return result;
}

void print_summary(const Json& report) {
  const std::string place =
      report.contains("gpu") ? report["gpu"].get<std::string>() : counted(report["threads"], "thread");
  fmt::print("{} on {} with the {} code\n", counted(report["runs"], "run"), place,
             report["target"].get<std::string>());
  Table inputs("<<");
  for (const Json& input : report["inputs"]) inputs.add({input["name"], input["type"]});
  inputs.print("Inputs");

  Table times("<><");
  for (const auto& [label, key] : {std::pair{"median", "median_ms"},
                                   {"p99", "p99_ms"},
                                   {"load", "load_ms"},
                                   {"first run", "first_run_ms"}})
    times.add({label, fmt::format("{:.4f}", report[key].get<double>()), "ms"});
  times.add({"throughput", fmt::format("{:.1f}", report["items_per_second"].get<double>()), "runs/s"});
  times.print("Times");

  Table stages(">>>>>>");
  if (report.contains("stages")) stages.add({"replica", "stage", "device", "median ms", "busy", "queued"});
  for (const Json& stage : report.value("stages", Json::array()))
    stages.add({plain(stage["replica"]), plain(stage["stage"]), plain(stage["device"]),
                fmt::format("{:.4f}", stage["median_ms"].get<double>()),
                fmt::format("{:.0f}%", 100 * stage["busy_share"].get<double>()),
                fmt::format("{:.1f}", stage["mean_queued"].get<double>())});
  stages.print("Stages");
}

}  // namespace

void bench(const std::function<runtime::Executable()>& load, const BenchOptions& options) {
  // Asked before `load`, which may use up the input files.
  const bool generates_inputs = !options.has_inputs();

  const Clock::time_point start = Clock::now();
  const runtime::Executable executable = load();
  runtime::Context context = make_context(executable, options);
  const double load_ms = milliseconds(Clock::now() - start);

  const std::vector<Array> inputs =
      generates_inputs ? generate_inputs(description(context), options.dims) : read_inputs(context, options);
  Json input_types = Json::array();
  for (const kiln_tensor_info& info : context.entry().inputs()) {
    const runtime::TensorView input = inputs[input_types.size()].view();
    context.set_input(input_types.size(), input);
    input_types.push_back({{"name", info.name}, {"type", type_text(input)}});
  }

  const bool streams = options.streams || has_feeds(context.entry());
  Json stages;
  const auto [first_run_ms, times_ms, items_per_second] = [&] {
    try {
      return streams ? measure_stream(context, inputs, options.seconds, stages, options.trace_file)
                     : measure_calls(context, options.seconds);
    } catch (const runtime::Error& error) {
      if (generates_inputs) refuse({error.what(), advice_on_generated_inputs});
      throw;
    }
  }();
  Json report{{"median_ms", quantile(times_ms, 0.5)},
              {"p99_ms", quantile(times_ms, 0.99)},
              {"load_ms", load_ms},
              {"first_run_ms", first_run_ms},
              {"items_per_second", items_per_second},
              {"runs", times_ms.size()},
              {"threads", thread_count(context)},
              {"target", executable.target()},
              {"inputs", input_types}};

  const bool is_on_gpu = !executable.gpu().empty();
  if (is_on_gpu) report["gpu"] = executable.gpu();
  if (streams) report["stages"] = stages;

  Profile profile;
  const bool traces_steps = !streams && !options.trace_file.empty();
  if (options.profile || traces_steps) profile = measure_profile(executable, context, options.seconds);
  if (traces_steps) write_trace(profile, options.trace_file);

  if (options.json) {
    if (options.profile) report["profile"] = profile_json(profile);
    fmt::print("{}\n", json_text(report));
  } else {
    print_summary(report);
    if (options.profile) print_totals(profile, is_on_gpu ? 0 : thread_count(context));
    if (options.lists_steps) print_steps(profile);
  }
}

}  // namespace kiln::tools
