#include <gmock/gmock.h>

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

}  // namespace
}  // namespace kiln
