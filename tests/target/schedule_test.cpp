#include <gmock/gmock.h>

#include "kiln/target/schedule_table.h"
#include "last_kernel.h"

namespace kiln {
namespace {

TEST(Schedule, TheBlocksOfAContractionCoverItAtAnySize) {
  const Body body = last_kernel(product_text);
  for (const Cpu& cpu : all_cpus()) {
    const auto s = std::get<ContractionSchedule>(choose_schedule(KernelBody(*body), cpu).family);
    for (const int64_t rows : {1, 7, 129, 5000})
      for (const int64_t columns : {1, 17, 5000}) {
        const SymbolValues sizes{{"rows", rows}, {"depth", 3}, {"columns", columns}};
        EXPECT_GE((s.row_blocks * s.block_rows * s.tile.rows).evaluate(sizes), rows);
        EXPECT_GE((s.column_blocks * s.block_columns * s.tile.width()).evaluate(sizes), columns);
      }
  }
}

TEST(Schedule, LanesLieAlongWhatIsContiguous) {
  const auto lies_across_rows = [](int axis) {
    const Body body =
        last_kernel(fmt::format("graph(%x: f32[n,m]) {{\n%y = reduce %x axes=[{}]\nreturn %y\n}}", axis));
    return std::get<RowSchedule>(choose_schedule(KernelBody(*body), all_cpus().front()).family).across_rows;
  };
  EXPECT_TRUE(lies_across_rows(0));
  EXPECT_FALSE(lies_across_rows(1));
}

std::string_view family_of(const std::string& text, const Cpu& cpu) {
  return choose_schedule(KernelBody(*last_kernel(text)), cpu).family_name();
}

std::string attention(std::string_view queries, int head, std::string_view attributes = "") {
  return fmt::format(
      "graph(%q: f32[2,{0},{1}], %k: f32[2,keys,{1}]) {{\n%y = attention %q, %k, %k {2}\nreturn %y\n}}",
      queries, head, attributes);
}

TEST(Schedule, DecodingTakesTheFamilyForFewQueries) {
  for (const Cpu& cpu : all_cpus())
    for (const char* queries : {"1", "3", "4"})
      for (const int head : {16, 64, 128})
        EXPECT_EQ(family_of(attention(queries, head), cpu), "few queries") << cpu.name;
  EXPECT_EQ(family_of(attention("1", 64, "causal=true"), find_cpu("x86-64-v3")), "few queries");
  EXPECT_EQ(family_of(attention("7", 128), find_cpu("x86-64-v3")), "few queries");
}

TEST(Schedule, OtherAttentionHasAQueryInEachLane) {
  for (const Cpu& cpu : all_cpus())
    for (const std::string& text :
         {attention("9", 64), attention("n", 64), attention("1", 63), attention("9", 64, "causal=true")})
      EXPECT_EQ(family_of(text, cpu), "attention") << cpu.name << text;
}

TEST(Schedule, OnlyADepthwiseConvolutionTakesTheWindowFamily) {
  const auto conv = [](int inputs, int groups) {
    return fmt::format(
        "graph(%x: f32[1,9,4], %w: f32[3,{},4]) {{\n%y = conv %x, %w size=[3] strides=[1] dilations=[1] "
        "pad_before=[0] pad_after=[0] groups={}\nreturn %y\n}}",
        inputs, groups);
  };
  const Cpu& cpu = all_cpus().front();
  EXPECT_EQ(family_of(conv(1, 4), cpu), "window");
  EXPECT_EQ(family_of(conv(4, 1), cpu), "contraction");

  Graph unpacked = std::move(parse_module(conv(4, 1)).entries[0].graph);
  fuse(unpacked);
  EXPECT_THROW(choose_schedule(KernelBody(*unpacked.outputs()[0]->made_by<Fused>()->body), cpu), Error);
}

TEST(ScheduleTable, EqualBodiesShareOneEntryWithAScheduleForEachCpu) {
  ScheduleTable table(std::vector{&find_cpu("x86-64-v4"), &find_cpu("x86-64-v2")});
  const ScheduledKernel& product = table[last_kernel(product_text)];
  EXPECT_NE(&table[last_kernel(attention("1", 64))], &product);
  EXPECT_EQ(&table[last_kernel(product_text)], &product);
  ASSERT_EQ(product.schedules.size(), 2);
  EXPECT_EQ(std::get<ContractionSchedule>(product.schedules[0].family).tile.lanes, 16);
  EXPECT_EQ(std::get<ContractionSchedule>(product.schedules[1].family).tile.lanes, 4);
}

}  // namespace
}  // namespace kiln
