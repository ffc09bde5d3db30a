#include "kiln/ir/primitives/forest.h"

#include "kiln/target/families/families.h"

namespace kiln {
namespace {

// Measured on Zen 4.
constexpr double cycles_of_a_step = 2.5;          // of one row down one tree
constexpr double cycles_of_a_swept_vector = 1.5;  // past one split

}  // namespace

template <>
KernelSchedule schedule_anchor(const Forest& /*op*/, const KernelBody& body, const Cpu& cpu) {
  expect_unpacked_operands(*body.anchor);
  const Types operands = types_of(body.anchor->operands());
  const TensorType &x = operands[0], &leaves = operands[2];
  ForestSchedule forest{.lanes = cpu.lanes(x.dtype), .vectors = 4, .walked_trees = 8};

  const int64_t trees = (operands[3].shape[0] * operands[3].shape[1]).constant();
  const int64_t columns = (ceil_div(x.shape[1], forest.lanes) * forest.lanes).constant();
  const int64_t transposed_bytes = columns * forest.block_rows() * size_of(x.dtype);
  const double sweeping = (static_cast<double>(trees) * Forest::splits_in_a_tree(operands) + 8.0 * columns) *
                          forest.vectors * cycles_of_a_swept_vector;
  const double walking = static_cast<double>(trees) * (Forest::usual_depth(operands) + 1) * cycles_of_a_step;
  if (sweeping < walking * forest.block_rows() && transposed_bytes <= cpu.l2_bytes)
    forest.fewest_swept = static_cast<int64_t>(sweeping / walking) + 1;
  // Each block reads all the trees, so it must be long if they have to come from beyond the cache.
  constexpr int rows_of_a_long_block = 512;
  if (!forest.fewest_swept && operands[1].bytes().constant() > cpu.l2_bytes &&
      leaves.shape[1].constant() <= 64)
    forest.vectors = rows_of_a_long_block / forest.lanes;

  const Dim total_bytes = leaves.shape[1] * forest.block_rows() * size_of(leaves.dtype);
  return {forest, ceil_div(x.shape[0], forest.rows_of_an_item(x.shape[0])),
          total_bytes + (forest.fewest_swept ? transposed_bytes : 0)};
}

}  // namespace kiln
