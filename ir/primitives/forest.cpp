#include "kiln/ir/primitives/forest.h"

#include <bit>

namespace kiln {

TensorType Forest::infer(Inference& in) const {
  in.expect_operands(4);
  const TensorType &x = in[0], &nodes = in[1], &leaves = in[2], &trees = in[3];
  const auto is_matrix = [](const TensorType& type) {
    return type.rank() == 2 && (type.dtype == DType::f32 || type.dtype == DType::f64);
  };
  if (!is_matrix(x) || !is_matrix(leaves)) fail("expected matrices of f32 or f64 as the rows and the leaves");
  if (nodes.dtype != word_for(x.dtype) || nodes.rank() != 2 || nodes.shape[1] != int{field_count})
    fail("expected nodes of {}[count,4]", word_for(x.dtype));
  if (trees.dtype != DType::i32 || trees.rank() != 3 || trees.shape[2] != 2)
    fail("expected trees of i32[groups,count,2]");
  for (const Dim size :
       {x.shape[1], nodes.shape[0], leaves.shape[0], leaves.shape[1], trees.shape[0], trees.shape[1]})
    if (!size.is_constant() || size.constant() < 1 || size.constant() > INT32_MAX)
      fail("all sizes but the number of rows must be fixed and positive");
  if (nodes.shape[0].constant() < leaves.shape[0].constant()) fail("each leaf must have a node");
  return {leaves.dtype, {x.shape[0], trees.shape[0], leaves.shape[1]}};
}

void Forest::expect_well_formed(const Array& nodes, const Array& trees, int64_t leaves, int64_t columns) {
  const Ints words = nodes.values<int64_t>(), ranges = trees.values<int64_t>();
  const int64_t splits = nodes.shape()[0] - leaves;
  const auto field = [&](int64_t node, Field which) { return words[(node + leaves) * field_count + which]; };
  const auto is_leaf = [&](int64_t node) { return -leaves <= node && node < 0; };
  for (int64_t node = -leaves; node < splits; ++node) {
    if (field(node, column) < 0 || field(node, column) >= columns)
      fail("node {} tests a column that the rows lack", node);
    if (node < 0 && (field(node, otherwise) != node || field(node, at_most) != node))
      fail("leaf {} must be its own child", node);
  }
  int64_t earlier_end = 0;
  for (size_t tree = 0; tree < ranges.size() / 2; ++tree) {
    const int64_t root = ranges[2 * tree], end = ranges[2 * tree + 1];
    if (is_leaf(root) && end == root) continue;
    if (root < earlier_end || end <= root || end > splits)
      fail("the splits of tree {} must follow those of the last", tree);
    for (int64_t node = root; node < end; ++node)
      for (const int64_t child : {field(node, otherwise), field(node, at_most)})
        if (!is_leaf(child) && (child <= node || child >= end))
          fail("the children of split {} must follow it in its tree", node);
    earlier_end = end;
  }
}

Array Forest::evaluate(const Evaluation& in) const {
  const int64_t columns = in[0].shape()[1], leaves = in[2].shape()[0], width = in[2].shape()[1];
  expect_well_formed(in[1], in[3], leaves, columns);
  const std::vector<double> x = in[0].values<double>(), values = in[2].values<double>();
  const Ints words = in[1].values<int64_t>(), ranges = in[3].values<int64_t>();
  const auto leaf_of = [&](int64_t row, int64_t node) {
    while (node >= 0) {
      const int64_t* fields = &words[(node + leaves) * field_count];
      const double limit = in[0].dtype() == DType::f64
                               ? std::bit_cast<double>(fields[threshold])
                               : std::bit_cast<float>(static_cast<int32_t>(fields[threshold]));
      node = fields[x[row * columns + fields[column]] <= limit ? at_most : otherwise];
    }
    return node + leaves;
  };
  const Ints shape = in.result_shape();
  const int64_t groups = shape[1], count = in[3].shape()[1];
  std::vector<double> totals(product(shape));
  for (int64_t row = 0; row < shape[0]; ++row)
    for (int64_t tree = 0; tree < groups * count; ++tree) {
      const double* leaf = &values[leaf_of(row, ranges[2 * tree]) * width];
      double* total = &totals[(row * groups + tree / count) * width];
      for (int64_t i = 0; i < width; ++i)
        total[i] = tree % count == 0 ? leaf[i] : apply(combiner(reduction), total[i], leaf[i]);
    }
  return Array::of(in[2].dtype(), shape, totals);
}

int64_t Forest::splits_in_a_tree(const Types& in) {
  return ceil_div(in[1].shape[0] - in[2].shape[0], in[3].shape[0] * in[3].shape[1]).constant();
}

int64_t Forest::usual_depth(const Types& in) {
  // Trained trees are lopsided, so a path is about a third longer than in a balanced one.
  return std::bit_width(static_cast<uint64_t>(splits_in_a_tree(in))) * 4 / 3;
}

Arithmetic Forest::arithmetic(const Types& in, const TensorType& out) {
  // A step down a tree is scalar work, and takes as long as this many operations on vectors' lanes.
  constexpr int64_t operations_of_a_step = 64;
  const Dim paths = out.shape[0] * out.shape[1] * in[3].shape[1];
  return {.operations = paths * (out.shape[2] + operations_of_a_step * (usual_depth(in) + 1))};
}

}  // namespace kiln
