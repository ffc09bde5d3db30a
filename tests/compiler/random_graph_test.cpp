// Linked code against the interpreter, on seeded random graphs.

#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <set>

#include "kiln/compiler/budget/choices.h"
#include "kiln/compiler/compile.h"
#include "kiln/compiler/pipeline.h"
#include "kiln/compiler/verify/cross_check.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/text.h"
#include "kiln/os/cpu_features.h"
#include "kiln/passes/distribution/passes.h"
#include "kiln/random/memory.h"
#include "kiln/random/narrow_products.h"
#include "kiln/random/programs.h"
#include "kiln/random/results.h"
#include "kiln/random/slices.h"
#include "kiln/random/training.h"
#include "kiln/runtime/api/internal.h"

namespace kiln::random {
namespace {

const Cpu& host_level() { return *Targets({"host"}).cpus({}).front(); }

bool host_runs(const Cpu& cpu) { return std::ranges::all_of(cpu.features, host_has_feature); }

/// Every level. One that the host cannot run keeps its schedules, but gets the host's instructions.
std::vector<Cpu> runnable_levels(bool has_tiny_caches) {
  const Cpu& host = host_level();
  std::vector<Cpu> levels(all_cpus().begin(), all_cpus().end());
  for (Cpu& cpu : levels) {
    if (has_tiny_caches) {
      cpu.l1_bytes /= 16;
      cpu.l2_bytes /= 64;
    }
    if (host_runs(cpu)) continue;
    cpu.architecture = host.architecture;
    cpu.llvm_name = host.llvm_name;
    cpu.features = host.features;
    cpu.products = host.products;
    cpu.converts_f16 = host.converts_f16;
  }
  return levels;
}

/// The loader would keep kernels as small as these on one thread.
void share_out_every_launch(fb::EntryT& entry) {
  entry.expressions.emplace_back(fb::Operator::Constant, int64_t{1} << 40, 0);
  for (const auto& step : entry.steps)
    if (fb::LaunchT* launch = step->action.AsLaunch()) launch->cycles = entry.expressions.size() - 1;
  for (size_t i = 0; entry.pipeline && i < entry.pipeline->stages.size(); ++i)
    share_out_every_launch(*entry.pipeline->stages[i]->entry);
}

void compare_with_interpreter(const Sample& sample, const std::vector<Cpu>& levels, bool is_optimized_first,
                              const CompileOptions& options = {}) {
  const Module& module = sample.module;
  std::vector<const Cpu*> cpus;
  cpus.reserve(levels.size());
  for (const Cpu& cpu : levels) cpus.push_back(&cpu);
  Module given = clone(module);
  if (is_optimized_first) optimize(given);
  exec_format::Contents contents = compile(std::move(given), options, cpus);
  expect_within_budget(contents.description);
  share_out_every_launch(*contents.description.entries[0]);
  const std::vector<std::byte> bytes = exec_format::write_bytes(std::move(contents));

  std::vector<std::vector<Array>> expected;
  expected.reserve(sample.runs.size());
  for (const auto& inputs : sample.runs) expected.push_back(interpreted(module, inputs));
  for (const Cpu& cpu : levels) {
    const auto executable =
        runtime::load_owned(bytes, {.target = std::string(cpu.name), .allocator = loader::guarded_allocator});
    runtime::Context one(executable, 1), two(executable, 2), three(executable, 3);
    for (size_t run = 0; run < sample.runs.size(); ++run) {
      const std::vector<Array> actual = executed(one, module, sample.runs[run]);
      const std::string where =
          fmt::format("{} with {}", cpu.name, bind_symbols(module.entries[0], sample.runs[run]));
      expect_close(expected[run], actual, where);
      for (runtime::Context* context : {&two, &three})
        if (executed(*context, module, sample.runs[run]) != actual)
          fail("{}: the results depend on the number of threads", where);
    }
  }
}

/// Linking fails if the code calls a library or needs relocating.
void link_foreign_levels_twice(const Sample& sample) {
  std::vector<const Cpu*> cpus;
  for (const Cpu& cpu : all_cpus())
    if (!host_runs(cpu)) cpus.push_back(&cpu);
  const auto bytes = [&] { return exec_format::write_bytes(compile(clone(sample.module), {}, cpus)); };
  if (const auto first = bytes(); first != bytes()) fail("compiling twice gives different bytes");
}

/// In a child process, so that a crash or an endless loop is reported with its graph too.
void expect_passes(const Sample& sample, const std::function<void()>& check) {
  const auto run = [&] {
    constexpr int seconds_of_an_endless_loop = 600;
    alarm(seconds_of_an_endless_loop);
    try {
      check();
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}\n", error.what());
      _exit(1);
    }
    _exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "") << to_text(sample.module, {.large_constants = false});
}

using RandomGraph = testing::TestWithParam<uint64_t>;

TEST_P(RandomGraph, AgreesWithTheInterpreter) {
  const Sample sample =
      GetParam() % 7 == 6 ? behind_a_call(make_sample(GetParam())) : make_sample(GetParam());
  // Tiny caches bring out the blocking that only large tensors would otherwise get.
  const std::vector<Cpu> levels = runnable_levels(GetParam() % 2 == 1);
  // What `kiln opt` saves is a model too.
  expect_passes(sample, [&] { compare_with_interpreter(sample, levels, GetParam() % 5 == 4); });
}

TEST_P(RandomGraph, AgreesWithTheInterpreterOnControlFlow) {
  const Sample sample = make_program(GetParam());
  expect_passes(sample, [&] { compare_with_interpreter(sample, {host_level()}, GetParam() % 5 == 4); });
}

TEST_P(RandomGraph, AgreesWithTheInterpreterUnderAnyMemoryPlan) {
  for (const Sample& sample : {make_sample(GetParam()), make_program(GetParam()), make_network(GetParam())})
    expect_passes(sample, [&] {
      const Sample bounded = with_bounds(sample);
      compare_with_interpreter(bounded, {host_level()}, false,
                               draw_memory_options(bounded.module, GetParam()));
    });
}

/// The interpreter checks each address, which kernels do not.
void expect_slices_stay_inside(const Sample& sample, const CompileOptions& options) {
  const PassRunner run(options);
  Program program = canonical_program(clone(sample.module), run, /*spills_stashes=*/false);
  slice_program(program, *choose_measures(program, run).slicing, run);
  for (const std::vector<Array>& inputs : sample.runs)
    expect_close(interpreted(sample.module, inputs), interpreted(program.module, inputs), "sliced");
}

TEST_P(RandomGraph, AgreesWithTheInterpreterInSlices) {
  const uint64_t seed = GetParam();
  Sample layers{make_layers(seed, 48)};
  for (const int64_t length : {6, 7, 16, 17, 19, 33, 48})
    layers.runs.push_back(inputs_for_layers(layers.module, length, 1 + length % 5));
  CompileOptions options{.memory = {.slice_memory = 1 << (seed % 8 * 2)}};
  if (seed % 3 != 0) {
    options.memory.offload_activations = Switch::on;
    options.memory.min_offload_size = 0;
  }
  for (const Sample& sample : {std::move(layers), make_sample(seed), make_program(seed)})
    expect_passes(sample, [&] {
      expect_slices_stay_inside(sample, options);
      compare_with_interpreter(sample, {host_level()}, seed % 5 == 4, options);
    });
}

TEST_P(RandomGraph, AgreesWithTheInterpreterInStages) {
  for (const Sample& sample : {make_sample(GetParam()), make_program(GetParam()), make_network(GetParam())})
    expect_passes(sample, [&] {
      Module kernels = clone(sample.module);
      optimize(kernels);
      const int stages =
          stage_by_cost(plan_graph(kernels.entries[0].graph).order, static_cast<int>(2 + GetParam() % 4))
              .count;
      compare_with_interpreter(
          sample, {host_level()}, false,
          {.distribution = {.stages = stages, .replicas = static_cast<int>(1 + GetParam() % 3)}});
    });
}

TEST_P(RandomGraph, AgreesWithTheInterpreterOnCollectives) {
  const int replicas = static_cast<int>(1 + GetParam() % 4);
  const Sample sample = make_collectives(GetParam());
  expect_passes(sample, [&] {
    for (const std::vector<Array>& inputs : sample.runs)
      if (!cross_check(sample.module, 0, inputs, interpret_replicas(sample.module, replicas, inputs, 0),
                       {.distribution = {.replicas = replicas}}, std::string(host_level().name))
               .agrees)
        fail("{} replicas give other results than the interpreter", replicas);

    const Module fed = with_feeds(make_collectives(GetParam())).module;
    const runtime::Executable executable =
        compile_just_in_time(clone(fed), {.distribution = {.replicas = replicas}});
    runtime::Context context(executable);
    runtime::Stream stream(context);
    const Array& x = sample.runs[0][0];
    stream.push("x", {KILN_I32, x.shape(), x.bytes().data()});
    if (!std::ranges::equal(stream.pop("y")->bytes(),
                            interpret_replicas(sample.module, replicas, {x})[0].bytes()))
      fail("the feeds give other results than the interpreter");
  });
}

TEST_P(RandomGraph, OfNarrowProductsMatchesTheInterpreterAndLinksForOtherCpus) {
  for (const Sample& sample : {make_narrow_products(GetParam()), make_rounded_rows(GetParam())})
    expect_passes(sample, [&] {
      const std::vector<Cpu> levels = runnable_levels(GetParam() % 3 == 0);
      Cpu level = levels[GetParam() % levels.size()];
      // These kernels name their instructions, which LLVM cannot split to fit the host's registers.
      level.vector_bytes = std::min(level.vector_bytes, host_level().vector_bytes);
      compare_with_interpreter(sample, {level}, GetParam() % 4 == 3);
      if (GetParam() % 3 == 1) link_foreign_levels_twice(sample);
    });
}

TEST_P(RandomGraph, LinksReproduciblyForOtherCpus) {
  const Sample sample = make_sample(GetParam());
  expect_passes(sample, [&] { link_foreign_levels_twice(sample); });
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraph, testing::ValuesIn(seeds(40)), testing::PrintToStringParamName());

using RandomLayers = testing::TestWithParam<uint64_t>;

TEST_P(RandomLayers, AgreeWithTheInterpreterUnderABudgetThatForcesSlices) {
  Sample sample{make_layers(GetParam() + 1000, 4096)};
  expect_passes(sample, [&] {
    const CompileOptions options = draw_slicing_budget(sample.module, GetParam());
    const auto sizes =
        sizes_around_a_slice(compile(clone(sample.module), options, {&host_level()}).description);
    if (sizes.empty()) fail("nothing was sliced");
    for (const auto& [length, batch] : sizes)
      sample.runs.push_back(inputs_for_layers(sample.module, length, batch));
    compare_with_interpreter(sample, {host_level()}, false, options);
  });
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomLayers, testing::ValuesIn(seeds(16)),
                         testing::PrintToStringParamName());

TEST(RandomGraphs, ATrainingStepMatchesTheInterpreterAtEveryLevel) {
  EXPECT_NO_THROW(compare_with_interpreter(make_training_sample(), runnable_levels(true), false));
}

TEST(RandomGraphs, ReachEveryPrimitive) {
  std::set<std::string_view> missing;
  for (const Op& op : all_primitives()) missing.insert(op.name());
  const std::function<void(const Node&)> tick_off = [&](const Node& node) {
    missing.erase(node.op().name());
    if (const auto* fused = node.as<Fused>()) for_each_node(*fused->body, tick_off);
  };
  for_each_node(make_training_sample().module, tick_off);
  const CompileOptions offloading{.memory = {.offload_weights = Switch::on}};
  const PassRunner run(offloading);
  ScheduleTable schedules({&host_level()});
  for (uint64_t seed = 0; seed < 1000 && !missing.empty(); ++seed) {
    for_each_node(make_program(seed).module, tick_off);
    for_each_node(make_narrow_products(seed).module, tick_off);
    for_each_node(make_rounded_rows(seed).module, tick_off);
    for_each_node(with_feeds(make_collectives(seed)).module, tick_off);
    Module module = (seed % 8 == 0 ? make_network : make_sample)(seed).module;
    for_each_node(module, tick_off);
    Program program = canonical_program(std::move(module), run, /*spills_stashes=*/false);
    if (seed % 8 == 1) slice_program(program, {.ceiling = 1}, run);
    make_kernels(program, run);
    for_each_node(plan_memory(program, schedules, run).module, tick_off);
  }
  EXPECT_THAT(missing, testing::IsEmpty());
}

}  // namespace
}  // namespace kiln::random
