#include "compiled.h"
#include "kiln/compiler/compile.h"

namespace kiln {
namespace {

using namespace ops;
using testing::ElementsAre;
using testing::EndsWith;
using testing::IsEmpty;
using Effects = CustomOp::Effects;

Effect reads(const std::string& name) { return {Effect::Kind::read, {Resource::Kind::external, name}}; }
Effect writes(const std::string& name) { return {Effect::Kind::write, {Resource::Kind::external, name}}; }

Types same_types(const Types& operands) { return operands; }

void scale(const runtime::CustomCall& call) {
  const std::span<const float> x = call.input(0).as<float>();
  for (size_t i = 0; i < x.size(); ++i)
    call.output_as<float>(0)[i] = x[i] * static_cast<float>(call.scalars()[0]);
}

class CustomOps : public testing::Test {
 protected:
  /// An op that notes its label when it runs.
  Tensor note(const std::string& label, std::optional<Effects> effects) {
    return custom({"note", same_types, std::move(effects)}, {x}, {1}, label)[0];
  }

  std::vector<std::string> notes_from(const Tensors& outputs) {
    end_entry(capture, {x}, outputs);
    std::vector<std::string> notes;
    const auto take_note = [&](const runtime::CustomCall& call) {
      notes.emplace_back(call.text());
      scale(call);
    };
    Compiled(capture.finish(), {{"note", take_note}}).run({floats({1})});
    return notes;
  }

  Compiled giving(const Tensors& outputs, const runtime::CustomOps& functions = {},
                  const CompileOptions& options = {}) {
    end_entry(capture, {x}, outputs);
    return Compiled(capture.finish(), functions, options);
  }

  std::vector<std::byte> as_file() {
    return exec_format::write_bytes(compile(capture.finish(), {}, Targets({"host"}).cpus({})));
  }

  Capture capture;
  Tensor x = capture.input("x", DType::f32, {Dim::symbol("n")});
};

TEST_F(CustomOps, RunBetweenKernelsAndInsideLoops) {
  const auto trip = [](Dim, const Tensors& in) {
    return custom({"scale", same_types, Effects{}}, {in[0] + 1}, {3});
  };
  Compiled program = giving(repeat(2, trip, {x}), {{"scale", scale}});
  EXPECT_THAT(program.run({floats({1, 2})}), ElementsAre(Numbers{21, 30}));
}

TEST_F(CustomOps, UnusedOnesStayOnlyIfTheyMayWrite) {
  note("pure", Effects{});
  note("reader", Effects{reads("a")});
  note("writer", Effects{writes("b")});
  note("undeclared", std::nullopt);
  note("allocator", Effects{{.kind = Effect::Kind::allocate, .target = Effect::Target::result}});
  EXPECT_THAT(notes_from({}), ElementsAre("writer", "undeclared"));
}

TEST_F(CustomOps, OnlyAWholeWriteKillsAnEarlierOne) {
  Effect whole = writes("a");
  whole.whole_region = true;
  note("killed", Effects{writes("a")});
  note("whole", Effects{whole});
  note("partial", Effects{writes("a")});
  EXPECT_THAT(notes_from({}), ElementsAre("whole", "partial"));
}

TEST_F(CustomOps, EqualOnesMergeUnlessAWriteComesBetween) {
  Tensors results{note("pure", Effects{}), note("pure", Effects{}), note("read", Effects{reads("a")})};
  note("other", Effects{writes("b")});
  results.push_back(note("read", Effects{reads("a")}));
  for (int i = 0; i < 2; ++i) note("write", Effects{writes("a")});
  results.push_back(note("read", Effects{reads("a")}));
  EXPECT_THAT(notes_from(results),
              testing::UnorderedElementsAre("pure", "other", "read", "write", "write", "read"));
}

TEST_F(CustomOps, OnlyThoseThatConflictKeepTheirOrder) {
  const Tensor first = note("read a", Effects{reads("a")}), second = note("read b", Effects{reads("b")});
  note("write b", Effects{writes("b")});
  EXPECT_THAT(notes_from({first, second}), ElementsAre("read b", "write b", "read a"));
}

TEST_F(CustomOps, ACallbackDeclaresEffectsAndMayWriteAnythingIfItFails) {
  const CustomOp op{"note", same_types, std::nullopt, [](const Types&, const Numbers& scalars) {
                      if (scalars[0] < 0) fail("it cannot tell");
                      return scalars[0] == 0 ? Effects{} : Effects{writes("a")};
                    }};
  for (const double scalar : {0, 1, -1}) custom(op, {x}, {scalar}, fmt::format("{}", scalar));
  EXPECT_THAT(notes_from({}), ElementsAre("1", "-1"));
}

TEST_F(CustomOps, AllThatAreMissingAreNamedAtLoad) {
  for (const char* name : {"first", "scale", "third"}) custom({name}, {x});
  const std::vector<std::byte> file = as_file();
  try {
    runtime::Executable::load_memory(file, {.custom_ops = {{"scale", scale}}});
    FAIL();
  } catch (const runtime::Error& error) {
    EXPECT_EQ(error.status(), KILN_MISSING_CUSTOM_OP);
    EXPECT_THAT(error.what(), EndsWith("these custom ops are not registered: 'first', 'third'"));
  }
}

TEST_F(CustomOps, OneThatThrowsFailsTheRun) {
  const SourceScope named("node");
  custom({"picky"}, {x});
  const auto picky = [](const runtime::CustomCall& call) {
    if (call.input(0).element_count() == 0) fail("nothing to do");
  };
  Compiled program = giving({}, {{"picky", picky}});
  EXPECT_EQ(program.error_from({floats({})}), "node: picky: nothing to do");
  EXPECT_THAT(program.run({floats({1})}), IsEmpty());
}

TEST_F(CustomOps, TheCApiReleasesUserDataWithTheLastContext) {
  struct Counts {
    int calls = 0, releases = 0;
  } counts;
  custom({"count"}, {});
  end_entry(capture, {}, {});
  const std::vector<std::byte> file = as_file();
  kiln_options* options = nullptr;
  kiln_executable* executable = nullptr;
  kiln_context* context = nullptr;
  kiln_options_create(&options);
  kiln_options_register_custom_op(
      options, "count",
      [](const kiln_custom_call*, void* data) -> const char* {
        return ++static_cast<Counts*>(data)->calls, nullptr;
      },
      &counts, [](void* data) { ++static_cast<Counts*>(data)->releases; });
  ASSERT_EQ(kiln_executable_load_memory(file.data(), file.size(), options, &executable), KILN_OK);
  kiln_context_create(executable, nullptr, &context);
  kiln_options_destroy(options);
  kiln_executable_destroy(executable);
  EXPECT_EQ(kiln_context_run(context), KILN_OK);
  EXPECT_EQ(std::pair(counts.calls, counts.releases), std::pair(1, 0));
  kiln_context_destroy(context);
  EXPECT_EQ(counts.releases, 1);
}

TEST_F(CustomOps, PrintTensorWritesALineEachTime) {
  print_tensor(cast(x, DType::f16) / 2, "half");
  repeat(2, [](Dim index, const Tensors&) { return print_tensor(arange(40 * index), "range"), Tensors{}; },
         {});
  Compiled program = giving({});
  testing::internal::CaptureStderr();
  program.run({floats({-1, HUGE_VAL})});
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "half: f16[2] [-0.5, inf]\nrange: i64[0] []\n"
            "range: i64[40] [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, ..., "
            "24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39]\n");
}

TEST_F(CustomOps, CheckNumericsNamesTheFirstNodeToGoWrong) {
  const auto named = [](const char* name, const std::function<Tensor()>& make) {
    const SourceScope scope(name);
    return make();
  };
  const auto trip = [&](const Tensors& in) {
    const Tensor harmless = named("elu", [&] { return elu(in[0]); });
    const Tensor logarithm = named("log", [&] { return log(harmless); });
    return Tensors{named("sqrt", [&] { return sqrt(logarithm); })};
  };
  Compiled program = giving(scan(trip, {}, {x}), {}, {.check_numerics = true});
  EXPECT_EQ(program.run({floats({1, 1000})})[0][0], 0);
  EXPECT_EQ(program.error_from({floats({1, 0})}), "log: kiln.check_numerics: element 0 is infinite");
  EXPECT_EQ(program.error_from({floats({0.5})}), "sqrt: kiln.check_numerics: element 0 is NaN");
}

}  // namespace
}  // namespace kiln
