// The memory passes take kernels that stand in their final order.
#include "expect_rewrite.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/text.h"
#include "kiln/passes/memory/passes.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

auto is_of_kind(Saving::Kind kind) { return Field(&Saving::kind, kind); }

/// A module of kernels before and after one pass, which must leave its results as they were.
struct Outcome {
  Outcome(const std::string& text, const std::function<void(Module&, Savings&)>& pass)
      : before(optimized(text)), after(clone(before)) {
    pass(after, savings);
    remove_dead_code(after.entries[0].graph);
    verify(after);
    expect_same_results(before, after);
  }

  void expect_no_change() const {
    EXPECT_THAT(savings, IsEmpty());
    EXPECT_EQ(outline(after), outline(before));
  }

  Module before, after;
  Savings savings;
};

int64_t peak_of(const Module& module) {
  return peak_live_bytes(plan_as_written(module.entries[0].graph), planned_value);
}

Outcome relieved(const std::string& text, const Relief& relief) {
  return {text, [&](Module& module, Savings& savings) { relieve_pressure(module, relief, savings); }};
}

/// `%kept` waits while three other tensors of its size are made. `first` makes it.
std::string skip_connection(std::string_view first = "%kept = softmax %x axes=[1]") {
  return fmt::format(R"(graph(%x: f32[64,64]) {{
    {}
    %a = reduce %kept axes=[0]
    %wide = broadcast %a shape=[64,64]
    %b = softmax %wide axes=[1]
    %c = matmul %b, %b
    %d = reduce %c axes=[0]
    %again = broadcast %d shape=[64,64]
    %sum = add %again, %kept
    %y = reduce %sum axes=[1]
    return %y
  }})",
                     first);
}

constexpr int64_t matrix_bytes = 64 * 64 * sizeof(float);

TEST(RelievePressure, RecomputesATensorThatWaits) {
  const Outcome outcome = relieved(skip_connection(), {.ceiling = 3 * matrix_bytes, .may_spill = false});
  EXPECT_THAT(outcome.savings, ElementsAre(is_of_kind(Saving::Kind::recomputed)));
  EXPECT_EQ(peak_of(outcome.after), peak_of(outcome.before) - matrix_bytes);
}

TEST(RelievePressure, SpillsItWhereItMayNotRecompute) {
  const Outcome outcome = relieved(skip_connection(), {.ceiling = 3 * matrix_bytes, .may_recompute = false});
  EXPECT_THAT(outcome.savings, ElementsAre(is_of_kind(Saving::Kind::spilled)));
  EXPECT_THAT(outline(outcome.after), testing::ContainsRegex("remote_store.*remote_load"));
  EXPECT_EQ(peak_of(outcome.after), peak_of(outcome.before) - matrix_bytes);
}

TEST(RelievePressure, LeavesAGraphThatFits) {
  relieved(skip_connection(), {.ceiling = 4 * matrix_bytes}).expect_no_change();
}

TEST(RelievePressure, TakesNoMeasureThatIsNotAllowed) {
  relieved(skip_connection(), {.ceiling = 0, .may_recompute = false, .may_spill = false}).expect_no_change();
  relieved(skip_connection(), {.ceiling = 0, .may_recompute = false, .smallest_spill = matrix_bytes + 1})
      .expect_no_change();
}

TEST(RelievePressure, NeverRepeatsAReadOfWhatHasBeenWrittenSince) {
  const std::string from_a_buffer = R"(%old = remote_load buffer=b dtype=f32 shape=[64,64]
    %kept = softmax %old axes=[1]
    remote_store %x buffer=b)";
  relieved(skip_connection(from_a_buffer), {.ceiling = 3 * matrix_bytes, .may_spill = false})
      .expect_no_change();
}

Outcome streamed(const std::string& text, const Streaming& streaming) {
  return {text, [&](Module& module, Savings& savings) {
            stream_weights(module.entries[0].graph, streaming, savings);
          }};
}

const std::string layer = "graph(%x: f32[n,64], %w: f32[64,64]) {\n%y = matmul %x, %w\nreturn %y\n}";
const std::string lookup = R"(graph(%rows: i64[5,1], %w: f32[64,1024]) {
  %all = broadcast %rows shape=[5,1024]
  %y = gather %w, %all shape=[5,1024] strides=[0,1] stride=1024 limit=64
  return %y
})";

TEST(StreamWeights, FetchesAWeightJustBeforeItsKernel) {
  const Outcome outcome = streamed(layer, {.slice_bytes = matrix_bytes});
  EXPECT_EQ(outline(outcome.after), "fetch fused");
  EXPECT_THAT(outcome.savings, ElementsAre(is_of_kind(Saving::Kind::streamed)));
}

TEST(StreamWeights, ALargeWeightComesInSlices) {
  const Outcome outcome = streamed(layer, {.slice_bytes = matrix_bytes / 2});
  EXPECT_THAT(outline(outcome.after), testing::ContainsRegex("fetch fused fetch fused"));
  EXPECT_THAT(outcome.savings, ElementsAre(is_of_kind(Saving::Kind::streamed_in_slices)));
}

TEST(StreamWeights, ALookupFetchesOnlyItsRows) {
  const Outcome outcome = streamed(lookup, {.slice_bytes = matrix_bytes});
  EXPECT_THAT(outline(outcome.after), HasSubstr("fetch_rows"));
  EXPECT_THAT(outcome.savings, ElementsAre(is_of_kind(Saving::Kind::streamed_by_rows)));
}

TEST(StreamWeights, LeavesASmallWeight) {
  streamed(layer, {.smallest_weight = matrix_bytes + 1}).expect_no_change();
}

TEST(StreamWeights, LeavesAWeightThatIsToStayResident) {
  const auto keeping_it = [](Module& module, Savings& savings) {
    Graph& graph = module.entries[0].graph;
    stream_weights(graph, {.resident = {*known_literal(graph.outputs()[0]->operand(1))}}, savings);
  };
  Outcome(layer, keeping_it).expect_no_change();
}

TEST(ResetPlacement, BringsStreamedWeightsBack) {
  for (const std::string& text : {layer, lookup}) {
    const Module module =
        rewritten(reset_placement, to_text(streamed(text, {.slice_bytes = matrix_bytes / 2}).after));
    EXPECT_THAT(to_text(module, {.large_constants = false}),
                AllOf(Not(HasSubstr("fetch")), Not(HasSubstr("remote=true"))));
  }
}

TEST(ResetPlacement, ACopyBetweenTilesetsBecomesARequestOnItsTransfer) {
  expect_rewrite(reset_placement, R"(graph(%x: f32[4]) {
      %loaded = remote_load buffer=b dtype=f32 shape=[4]
      %here = io_tile_copy %loaded
      %sum = add %here, %x
      %there = io_tile_copy %sum
      remote_store %there buffer=b
      return %sum
    })",
                 R"(graph(%x: f32[4]) {
      %loaded = remote_load buffer=b dtype=f32 shape=[4] on_io_tiles=true
      %sum = add %loaded, %x
      remote_store %sum buffer=b on_io_tiles=true
      return %sum
    })");
}

TEST(ResetPlacement, LeavesTransfersAndCheckpointsThatWereCaptured) {
  expect_no_rewrite(reset_placement, R"(graph(%x: f32[4]) {
    %loaded = remote_load buffer=b dtype=f32 shape=[4] on_io_tiles=true
    %kept = checkpoint %loaded
    remote_store %x buffer=b
    return %kept
  })");
  expect_no_rewrite(reset_placement, layer);
}

}  // namespace
}  // namespace kiln
