#include <gmock/gmock.h>

#include "kiln/fixtures/error_of.h"
#include "kiln/fixtures/temporary_folder.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/kir.h"
#include "kiln/ir/text.h"

namespace kiln {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string program = R"(
  graph(%x: i64[n], %count: i64[], %twice: bool[]) {
    define_size %count size=k limit=n
    %kept = slice %x starts=[0] steps=[1] shape=[k]
    %grown = repeat %kept count=2 index=i sizes=[s] body=graph(%a: i64[s]) {
      %index = dims shape=[1] values=[i]
      %b = concat %a, %index
      return %b
    }
    %y = conditional %twice, %grown sizes=[r] results=[i64[r]] if_true=graph(%c: bool[], %a: i64[s]) {
      %b = concat %a, %a
      return %b
    } if_false=graph(%c: bool[], %a: i64[s]) {
      return %a
    }
    %z = custom %y function=same results=[i64[r]] text="a b" effects=[read external "table" stage -1 of operand 0, write console whole]
    return %z
  })";

Ints result_of(const Module& module, int64_t count, bool twice) {
  Interpreter interpreter(module);
  interpreter.environment().functions["same"] = [](const Evaluation& in) { return in.operands; };
  return interpreter
      .run({Array::of<int64_t>(DType::i64, {3}, {7, 8, 9}), Array::of<int64_t>(DType::i64, {}, {count}),
            Array::of<int64_t>(DType::boolean, {}, {twice})})[0]
      .values<int64_t>();
}

std::string error_with(std::string_view old, std::string_view replacement) {
  std::string text = program;
  return fixtures::error_of([&] { parse_module(text.replace(text.find(old), old.size(), replacement)); });
}

TEST(Control, TheInterpreterFollowsLateSizes) {
  const Module module = parse_module(program);
  EXPECT_THAT(result_of(module, 2, false), ElementsAre(7, 8, 0, 1));
  EXPECT_THAT(result_of(module, 0, true), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(fixtures::error_of([&] { result_of(module, 4, true); }), HasSubstr("at most 3, got 4"));
}

TEST(Control, SurvivesTextAndFiles) {
  const std::string text = to_text(parse_module(program));
  EXPECT_THAT(text, HasSubstr(R"([read external "table" stage -1 of operand 0, write console whole])"));
  const fixtures::TemporaryFolder folder;
  save_kir(parse_module(text), folder / "a.kir");
  EXPECT_EQ(to_text(load_kir(folder / "a.kir")), text);
}

TEST(Control, MalformedProgramsAreRefused) {
  EXPECT_THAT(error_with("size=k", "size=other"), HasSubstr("no earlier node defines it"));
  EXPECT_THAT(error_with("index=i", "index=k"), HasSubstr("k already has a value"));
  EXPECT_THAT(error_with("size=k", "size=n"), HasSubstr("n already has a value"));
  EXPECT_THAT(error_with("sizes=[s]", ""), HasSubstr("expected operand 0 to be i64[s], got i64[k]"));
  EXPECT_THAT(error_with("sizes=[r] results=[i64[r]]", ""), HasSubstr("expected output 0 to be i64[2*s]"));
  EXPECT_THAT(error_with("conditional %twice", "conditional %count"), HasSubstr("expected a bool scalar"));
  EXPECT_THAT(error_with("operand 0", "result 1"), HasSubstr("targets result 1, of which there are 1"));
}

}  // namespace
}  // namespace kiln
