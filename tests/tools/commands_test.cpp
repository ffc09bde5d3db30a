#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "kiln/fixtures/executable_builder.h"
#include "kiln/fixtures/temporary_folder.h"
#include "kiln/tools/cli/command_line.h"
#include "kiln/tools/npy/npy.h"

namespace kiln::tools {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Commands : public testing::Test {
 protected:
  Commands() { fixtures::add_ten("a/b:0", "../y").write(model); }

  /// Returns the exit status, and fills in `out` and `err`.
  int invoke(const std::function<void(CLI::App&)>& define, const std::vector<std::string>& arguments) {
    std::vector<const char*> argv{"kiln"};
    for (const std::string& argument : arguments) argv.push_back(argument.c_str());
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const int status = run_main(static_cast<int>(argv.size()), argv.data(), "kiln", "", define);
    out = testing::internal::GetCapturedStdout();
    err = testing::internal::GetCapturedStderr();
    return status;
  }
  int run(const std::vector<std::string>& arguments) {
    return invoke([](CLI::App& app) { define_run_command(app); }, arguments);
  }
  int bench(const std::vector<std::string>& arguments) {
    return invoke([](CLI::App& app) { define_bench_command(app); }, arguments);
  }
  int inspect(const std::vector<std::string>& arguments) { return invoke(define_inspect_command, arguments); }

  template <class T>
  std::string save(const std::string& name, const std::vector<T>& values) {
    write_npy(folder / name, runtime::TensorView::of(values.data(), std::array{std::ssize(values)}));
    return folder / name;
  }

  fixtures::TemporaryFolder folder;
  std::string model = folder / "m.kiln";
  std::string out, err;
};

TEST_F(Commands, RunReadsAndWritesFolders) {
  save<float>("a%2Fb:0.npy", {1, 2});
  ASSERT_EQ(run({model, "--inputs", folder.path(), "--outputs", folder / "new/out", "--threads", "2"}), 0)
      << err;
  EXPECT_THAT(read_npy(folder / "new/out/%2E.%2Fy.npy").view().as<float>(), ElementsAre(11, 12));
  EXPECT_THAT(out, HasSubstr("../y: f32[2]"));
}

TEST_F(Commands, ANamedInputOverridesTheFolder) {
  save<float>("a%2Fb:0.npy", {1, 2});
  ASSERT_EQ(run({"--input", "a/b:0=" + save<float>("other.npy", {5}), model, "--inputs", folder.path()}), 0)
      << err;
  EXPECT_EQ(out, "../y: f32[1]\n");
}

TEST_F(Commands, BadInputIsOneLineAndStatus1) {
  const std::string doubles = save<double>("doubles.npy", {1});
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{folder / "none.kiln"}, "none.kiln: No such file or directory"},
      {{doubles}, "doubles.npy: not a Kiln executable"},
      {{model}, "input 'a/b:0': expected f32[n], got nothing"},
      {{model, "--entry", "train"}, "no entry point is named 'train'; expected 'main'"},
      {{model, "--inputs", folder.path()}, "a%2Fb:0.npy, but the folder has only doubles.npy"},
      {{model, "--inputs", folder / "none"}, "none: No such file or directory"},
      {{model, "--input", "x=" + doubles}, "no input is named 'x'; expected 'a/b:0'"},
      {{model, "--input", "a/b:0=" + doubles}, "input 'a/b:0': expected f32[n], got f64[1]"},
      {{model, "--input", "a/b:0=" + model}, "m.kiln: not a .npy file"},
  };
  for (const auto& [arguments, message] : cases) {
    EXPECT_EQ(run(arguments), 1);
    EXPECT_THAT(err, AllOf(testing::StartsWith("kiln: "), HasSubstr(message)));
    EXPECT_EQ(err.find('\n'), err.size() - 1);
    EXPECT_EQ(out, "");
  }
}

TEST_F(Commands, WrongUsageIsStatus2) {
  EXPECT_EQ(run({}), 2);
  EXPECT_EQ(run({model, "--fast"}), 2);
  EXPECT_EQ(run({model, "--threads", "0"}), 2);
  EXPECT_EQ(run({model, "--input", "x=a", "--input", "x=b"}), 2);
  EXPECT_EQ(run({model, "--input", "x"}), 2);
  EXPECT_THAT(err, HasSubstr("expected NAME=FILE, got 'x'"));
  EXPECT_EQ(bench({model, "--dim", "n=3x"}), 2);
  EXPECT_EQ(bench({model, "--dim", "n=3", "--inputs", folder.path()}), 2);
}

TEST_F(Commands, HelpAndVersionSucceed) {
  EXPECT_EQ(run({"--help"}), 0);
  EXPECT_THAT(out, HasSubstr("--outputs DIR"));
  EXPECT_EQ(run({"--version"}), 0);
  EXPECT_EQ(out, std::string("kiln ") + kiln_version() + "\n");
}

TEST_F(Commands, InspectGivesTheSignatureAndThePlan) {
  ASSERT_EQ(inspect({model, "--json"}), 0) << err;
  const json report = json::parse(out);
  EXPECT_EQ(report["inputs"], json::parse(R"([{"name": "a/b:0", "dtype": "f32", "shape": ["n"]}])"));
  EXPECT_EQ(report["outputs"].size(), 1);
  EXPECT_EQ(report["streamed_inputs"], json::array());
  EXPECT_EQ(report["streamed_outputs"], json::array());
  EXPECT_EQ(report["stages"].size(), 1);
  EXPECT_EQ(report["arena_bytes"], 64);

  ASSERT_EQ(inspect({model, "--dim", "n=512"}), 0) << err;
  EXPECT_THAT(out, AllOf(HasSubstr("f32[n]"), HasSubstr("code for baseline"), HasSubstr("n = 512"),
                         HasSubstr("2.0 KiB")));
}

TEST_F(Commands, InspectNeedsNoMatchingCpuButFindsDamage) {
  fixtures::ExecutableBuilder foreign = fixtures::add_ten();
  foreign.contents.description.images[0]->architecture = "riscv64";
  foreign.write(model);
  EXPECT_EQ(inspect({model}), 0) << err;

  std::string bytes = folder.read("m.kiln");
  bytes.back() ^= 1;
  EXPECT_EQ(inspect({folder.write("m.kiln", bytes)}), 1);
  EXPECT_THAT(err, HasSubstr("damaged"));
}

TEST_F(Commands, InspectDrawsAnyBudgetAndRefusesSizesThatOverflow) {
  const auto inspect_with_uses = [&](int count) {
    fixtures::ExecutableBuilder builder = fixtures::add_ten();
    fb::ExecutableT& file = builder.contents.description;
    file.memory_budget = INT64_MAX;
    for (int i = 0; i < count; ++i)
      file.memory_uses.emplace_back(std::make_unique<fb::MemoryItemT>())->bytes = uint64_t{1} << 62;
    builder.write(model);
    return inspect({model, "--html", folder / "m.html"});
  };
  EXPECT_EQ(inspect_with_uses(1), 0) << err;
  EXPECT_THAT(folder.read("m.html"), HasSubstr("budget: "));
  EXPECT_EQ(inspect_with_uses(2), 1);
  EXPECT_THAT(err, HasSubstr("sizes add up to more than 64 bits"));
}

TEST_F(Commands, BenchGeneratesInputsAndProfilesEachStep) {
  ASSERT_EQ(bench({model, "--json", "--seconds", "0.01", "--dim", "n=1000", "--profile", "--trace",
                   folder / "t.json"}),
            0)
      << err;
  const json report = json::parse(out);
  for (const char* key : {"median_ms", "p99_ms", "load_ms", "first_run_ms", "items_per_second"})
    EXPECT_GT(report.at(key), 0) << key;
  EXPECT_EQ(report["inputs"][0]["type"], "f32[1000]");
  ASSERT_EQ(report["profile"].size(), 2);
  EXPECT_EQ(report["profile"][0]["sources"], json::array({"add"}));
  EXPECT_NEAR(report["profile"][0]["share"].get<double>() + report["profile"][1]["share"].get<double>(), 1,
              1e-9);
  EXPECT_EQ(json::parse(folder.read("t.json"))["traceEvents"][1]["name"], "copy");
}

TEST_F(Commands, BenchTakesGivenInputs) {
  ASSERT_EQ(
      bench({model, "--seconds", "0", "--profile", "--input", "a/b:0=" + save<float>("x.npy", {1, 2, 3})}), 0)
      << err;
  EXPECT_THAT(out,
              AllOf(HasSubstr("f32[3]"), HasSubstr("median"), HasSubstr("GFLOP/s"), HasSubstr("kernel_0")));
}

TEST_F(Commands, AProfileLeadsWithTotalsAndListsStepsOnRequest) {
  ASSERT_EQ(bench({model, "--seconds", "0", "--profile"}), 0) << err;
  EXPECT_THAT(out,
              AllOf(HasSubstr("Time by family"), HasSubstr("nearest limit"), Not(HasSubstr("median us"))));
  ASSERT_EQ(bench({model, "--seconds", "0", "--profile", "--steps"}), 0) << err;
  EXPECT_LT(out.find("Time by family"), out.find("median us"));
  EXPECT_THAT(out, HasSubstr("median us"));
}

TEST_F(Commands, BenchRefusesAWrongDimension) {
  EXPECT_EQ(bench({model, "--dim", "m=1"}), 1);
  EXPECT_EQ(err, "kiln: no free dimension is named 'm'; expected 'n'\n");
  EXPECT_EQ(bench({model, "--dim", "n=100001"}), 1);
  EXPECT_EQ(err, "kiln: expected n to be at most 100000, got 100001\n");
}

}  // namespace
}  // namespace kiln::tools
