#include "kiln/target/cost_model.h"

#include <gmock/gmock.h>

#include "kiln/ir/primitives/packing.h"
#include "last_kernel.h"

namespace kiln {
namespace {

TEST(RegisterTile, FitsTheRegistersAndNoVectorCrossesAPanel) {
  for (const Cpu& cpu : all_cpus())
    for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::i8})
      for (const int64_t rows : {0, 1, 2, 7, 49, 1000})
        for (const int64_t columns : {0, 1, 17, 64, 1000}) {
          const RegisterTile tile = choose_register_tile(cpu, dtype, rows, 256, columns);
          SCOPED_TRACE(fmt::format("{} {} {}x{}", cpu.name, dtype, rows, columns));
          EXPECT_EQ(tile.lanes, columns <= 1 ? std::min(4, cpu.lanes(dtype)) : cpu.lanes(dtype));
          EXPECT_LE((tile.rows + 1) * tile.vectors + 1, cpu.vector_registers);
          EXPECT_THAT(tile.rows, testing::AllOf(testing::Ge(1), testing::Le(std::max<int64_t>(rows, 1))));
          EXPECT_EQ(panel_width % tile.lanes, 0);
        }
}

TEST(RegisterTile, TakesPartOfAPanelOnlyWhereThatSavesWork) {
  const Cpu& avx2 = find_cpu("x86-64-v3");
  EXPECT_EQ(choose_register_tile(avx2, DType::f32, 1000, 96, 24).width(), 24);
  EXPECT_EQ(choose_register_tile(avx2, DType::f32, 1000, 96, 384).width(), panel_width);
}

TEST(RegisterTile, OfALargeProductHidesTheLatencyOfTwoUnits) {
  for (const Cpu& cpu : all_cpus()) {
    const RegisterTile tile = choose_register_tile(cpu, DType::f32, 512, 512, 512);
    EXPECT_GE(tile.rows * tile.vectors, 8) << cpu.name;
  }
}

TEST(Cost, CountsTwoFlopsForEachMultiplyAdd) {
  const Body body = last_kernel(product_text);
  EXPECT_EQ(estimate_cost(KernelBody(*body)).flops.evaluate({{"rows", 3}, {"depth", 5}, {"columns", 7}}),
            210);
}

TEST(Cost, PlansAtABoundButTunesForTypicalSizes) {
  const Dim bounded = Dim::symbol("bounded", {1, 512}), vast = Dim::symbol("vast", {0, INT32_MAX});
  EXPECT_EQ(planned_value(bounded * 2), 1024);
  EXPECT_EQ(planned_value(vast), default_symbol_value);
  EXPECT_EQ(typical_value(bounded), default_symbol_value);
  EXPECT_EQ(typical_value(Dim::symbol("small", {1, 8})), 8);
}

}  // namespace
}  // namespace kiln
