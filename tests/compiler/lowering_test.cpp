#include <gmock/gmock.h>

#include "kiln/compiler/compile.h"
#include "kiln/fixtures/error_of.h"
#include "kiln/ir/text.h"
#include "kiln/lowering/lower.h"

namespace kiln {
namespace {

TEST(Lowering, RefusesANodeThatHasNoStep) {
  for (const char* node : {"exp %x", "concat %x, %x", "detach %x", "softmax %x axes=[0]"}) {
    const Module module =
        parse_module(fmt::format("graph(%x: f32[4]) {{\n%y = {} from \"stray\"\nreturn %y\n}}", node));
    ScheduleTable schedules({&all_cpus().front()});
    EXPECT_THAT(
        fixtures::error_of([&] { lower(module, {plan_as_written(module.entries[0].graph)}, schedules, {}); }),
        testing::MatchesRegex("stray: [a-z]+ has no step.*"));
  }
}

TEST(Lowering, OnlyAnOutputThatPassesAnInputThroughMayShareItsMemory) {
  runtime::Context context(compile_just_in_time(
      parse_module("graph(%x: f32[n]) {\n%same = reshape %x shape=[1,n]\n%y = neg %x\nreturn %same, %y\n}")));
  std::vector<float> past{1, 2, 3};
  const auto memory = std::as_writable_bytes(std::span(past));
  context.set_input(0, {KILN_F32, Ints{3}, past.data()});
  context.set_output_buffer(0, memory);
  context.run();
  EXPECT_EQ(context.output(0).data, past.data());
  EXPECT_THAT(past, testing::ElementsAre(1, 2, 3));

  context.set_output_buffer(0, {});
  context.set_output_buffer(1, memory);
  EXPECT_THAT(fixtures::error_of([&] { context.run(); }), testing::HasSubstr("overlaps input 'x'"));
}

}  // namespace
}  // namespace kiln
