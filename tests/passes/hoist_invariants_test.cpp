#include "expect_rewrite.h"
#include "kiln/ir/primitives/control.h"

namespace kiln {
namespace {

/// A loop that carries `%x` and also has `%y`, both of `type`.
std::string loop(const std::string& body, std::string_view type = "f32[4]") {
  return fmt::format(R"(graph(%x: {0}, %y: {0}) {{
    %r = repeat %x, %y count=3 index=i body=graph(%carried: {0}, %same: {0}) {{
      {1}
      return %next
    }}
    return %r
  }})",
                     type, body);
}

std::string call_of_exp(std::string_view operand) {
  return fmt::format(R"(graph(%x: f32[4], %{0}: f32[4]) {{
    %r = call %x, %{0} body=graph(%a: f32[4], %b: f32[4]) {{
      %e = exp %b
      %s = add %a, %e
      return %s
    }}
    return %r
  }})",
                     operand);
}

TEST(HoistInvariants, WhatEachTripWouldRepeatComesBeforeTheLoop) {
  expect_rewrite(hoist_invariants, loop("%e = exp %same\n%next = add %carried, %e"), R"(
    graph(%x: f32[4], %y: f32[4]) {
      %e = exp %y
      %r = repeat %x, %e count=3 index=i body=graph(%carried: f32[4], %same: f32[4]) {
        %next = add %carried, %same
        return %next
      }
      return %r
    })");
}

TEST(HoistInvariants, WhatACallMakesOfAWeightBecomesAWeight) {
  const Module module = rewritten(hoist_invariants, call_of_exp("w"));
  EXPECT_EQ(outline(module), "call");
  EXPECT_EQ(outline(*module.entries[0].graph.outputs()[0]->made_by<Invoke>()->body), "add");
}

TEST(HoistInvariants, LeavesWhatACallMakesOfAnInput) {
  expect_no_rewrite(hoist_invariants, call_of_exp("y"));
}

TEST(HoistInvariants, LeavesWhatDependsOnTheCarriedValue) {
  expect_no_rewrite(hoist_invariants, loop("%e = exp %carried\n%next = add %e, %same"));
}

TEST(HoistInvariants, LeavesWhatDependsOnTheTrip) {
  expect_no_rewrite(
      hoist_invariants,
      loop("%trip = iota shape=[4] strides=[1] offset=i\n%sum = add %same, %trip\n%next = add %carried, %sum",
           "i64[4]"));
}

TEST(HoistInvariants, LeavesWhatCanFailSinceTheBodyMayNeverRun) {
  expect_no_rewrite(hoist_invariants, loop("%q = div %same, %same\n%next = add %carried, %q", "i32[4]"));
}

TEST(HoistInvariants, LeavesAViewWhichKernelsMakeInPassing) {
  expect_no_rewrite(hoist_invariants,
                    loop("%t = transpose %same permutation=[1,0]\n%next = add %carried, %t", "f32[2,2]"));
}

}  // namespace
}  // namespace kiln
