#include "kiln/compiler/pass_runner.h"

#include <gmock/gmock.h>

#include "kiln/compiler/compile.h"
#include "kiln/compiler/load_model.h"
#include "kiln/fixtures/error_of.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/text.h"

namespace kiln {
namespace {

using testing::HasSubstr;

struct Recorder : Monitor {
  void timed(std::string_view phase, std::chrono::duration<double> /*time*/) override {
    phases.emplace(phase);
  }
  void after_pass(std::string_view pass, const Module& module) override {
    dumps[std::string(pass)].push_back(to_text(module, {.large_constants = false}));
  }

  std::set<std::string> phases;
  std::map<std::string, std::vector<std::string>> dumps;
};

Module two_layers() {
  const Module module = parse_module(R"(graph(%x: f32[4,512], %w: f32[512,512]) {
    %a = matmul %x, %w
    %y = matmul %a, %w
    return %y
  })");
  return specialize(
      module, {.constants = {{"w", Array::of(DType::f32, {512, 512}, std::vector<double>(1 << 18, 0.5))}}});
}

TEST(PassRunner, EveryPassIsTimedAndShown) {
  Recorder recorder;
  const CompileOptions options{
      .check_numerics = true,
      .memory = {.offload_weights = Switch::on, .slice = Switch::on},
      .distribution = {.stages = 1},
      .precision = {.products = Precision::bf16, .formats = {{"matmul", DType::f32}}}};
  compile(two_layers(), options, {&find_cpu("x86-64-v2")}, recorder);
  for (const Pass& pass : all_passes()) {
    EXPECT_TRUE(recorder.phases.contains(std::string(pass.name))) << pass.name;
    EXPECT_TRUE(recorder.dumps.contains(std::string(pass.name))) << pass.name;
  }
}

TEST(PassRunner, ABudgetShowsOnlyThePlanThatItChooses) {
  Recorder recorder;
  compile(two_layers(), {.memory = {.budget = 600 << 10}}, {&find_cpu("x86-64-v2")}, recorder);
  EXPECT_THAT(recorder.dumps["stream_weights"], testing::ElementsAre(HasSubstr("fetch")));
}

TEST(PassRunner, VerifiesWhatEitherKindOfPassLeaves) {
  const auto spoil = [](Graph& graph) {
    graph.add(WriteVariable{"missing"}, {graph.inputs()[0]}, "spoiler");
    return true;
  };
  Module first = two_layers(), second = two_layers();
  const PassRunner run;
  EXPECT_EQ(fixtures::error_of([&] { run(Pass("spoil", +spoil), first); }),
            "spoiler: there is no variable 'missing'");
  EXPECT_EQ(fixtures::error_of(
                [&] { run("place_tilesets", second, [&] { return spoil(second.entries[0].graph); }); }),
            "spoiler: there is no variable 'missing'");
}

TEST(PassRunner, APassThatNeedsAPlanDoesNotRunAlone) {
  Module module = two_layers();
  EXPECT_THAT(fixtures::error_of([&] { PassRunner()("stream_weights", module); }),
              HasSubstr("stream_weights cannot run alone"));
}

}  // namespace
}  // namespace kiln
