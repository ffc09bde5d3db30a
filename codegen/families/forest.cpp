// Decision trees. No branch depends on the data, since none could be predicted. Both ways of finding the
// leaves reduce them in the trees' order, so a row's result does not depend on its block.
//
//   for each group, if the block has rows enough to sweep:
//     for each tree, for each of its splits in order:
//       the rows that are at this split move to one of its children, a vector at a time
//   otherwise, for each run of trees, for each row:
//     step down all those trees in turn, until each is at a leaf

#include "kiln/ir/primitives/forest.h"

#include "kiln/codegen/body/reduction.h"
#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/families/kernel.h"

namespace kiln::emit {
namespace {

class ForestKernel {
 public:
  ForestKernel(Kernel& kernel, const ForestSchedule& schedule)
      : kernel_(kernel),
        schedule_(schedule),
        x_(kernel.anchor().operand(0)),
        reduction_(kernel.anchor().as<Forest>()->reduction),
        floats_(operand(0)->dtype()),
        words_(operand(1)->dtype()),
        columns_(operand(0)->shape()[1].constant()),
        width_(operand(2)->shape()[1].constant()),
        tree_count_(operand(3)->shape()[1].constant()),
        nodes_(table(1) + operand(2)->shape()[0] * int{Forest::field_count}),
        leaves_(table(2) + operand(2)->type().elements()),
        trees_(table(3)),
        totals_(kernel.scratch(leaves_.dtype())),
        transposed_((totals_ + width_ * schedule.block_rows()).as(floats_)) {}

  void emit_block(Expr first_row, Expr rows) const {
    const Expr sweeps = schedule_.fewest_swept ? rows >= *schedule_.fewest_swept : convert(0, DType::boolean);
    when(sweeps, [&] { transpose_block(first_row, rows); });
    loop(0, operand(3)->shape()[0], [&](Expr group) {
      const Pointer trees = trees_ + group * (2 * tree_count_);
      const int lanes = cpu().lanes(totals_.dtype());
      vector_loop(0, rows * width_, lanes, [&](Expr at, const Lanes& part) {
        (totals_ + at).store(identity_of(reduction_, totals_.dtype(), lanes), part);
      });
      when(sweeps, [&] { sweep(trees, rows); }, [&] { walk(trees, first_row, rows); });
      loop(0, rows, [&](Expr row) {
        across_leaf([&](Expr at, const Lanes& part) {
          kernel_.finish({{first_row + row, group, at}, 2, part}, (totals_ + row * width_ + at).load(part));
        });
      });
    });
  }

 private:
  const Value* operand(size_t position) const { return kernel_.anchor().operand(position); }
  Pointer table(size_t position) const { return kernel_.address(StridedOperand(operand(position))); }
  static Expr index(Expr word) { return convert(word, DType::i64); }
  Pointer fields_of(Expr node) const { return nodes_ + node * int{Forest::field_count}; }
  static Expr read(Pointer fields, int field) { return (fields + field).load(); }
  Expr threshold_in(Pointer fields) const { return read(fields.as(floats_), Forest::threshold); }

  /// Covers a leaf's values.
  void across_leaf(const std::function<void(Expr at, const Lanes&)>& body) const {
    const int lanes = lanes_for(width_, cpu().lanes(totals_.dtype()));
    vector_loop(0, width_, lanes, body, width_ % lanes);
  }

  void add_leaves(Expr row, const Exprs& leaves) const {
    across_leaf([&](Expr at, const Lanes& part) {
      const Pointer place = totals_ + row * width_ + at;
      Expr total = place.load(part);
      for (const Expr leaf : leaves)
        total = combining(reduction_)(total, (leaves_ + leaf * width_ + at).load(part));
      place.store(total, part);
    });
  }

  /// Calls `body` with runs of `length` trees, and with a shorter one at the end.
  void for_each_run(Pointer trees, int length,
                    const std::function<void(Pointer first, int count)>& body) const {
    const int rest = static_cast<int>(tree_count_ % length);
    if (tree_count_ >= length)
      loop(0, tree_count_ - rest, length, [&](Expr tree) { body(trees + tree * 2, length); });
    if (rest > 0) body(trees + (tree_count_ - rest) * 2, rest);
  }

  void walk(Pointer trees, Expr first_row, Expr rows) const {
    for_each_run(trees, schedule_.walked_trees, [&](Pointer run, int count) {
      loop(0, rows, [&](Expr row) {
        const Pointer x = kernel_.address(x_, {first_row + row});
        std::vector<Var> at;
        at.reserve(count);
        for (int tree = 0; tree < count; ++tree) at.emplace_back(index(read(run, 2 * tree)));
        const auto any_at_a_split = [&] {
          Expr signs = at[0];
          for (const Var& node : at) signs = signs & node;
          return signs >= 0;
        };
        loop_while(any_at_a_split, [&] {
          for (const Var& node : at) {
            const Pointer fields = fields_of(node);
            const Expr is_at_most = (x + index(read(fields, Forest::column))).load() <= threshold_in(fields);
            node.set(index(read(fields + index(is_at_most), Forest::otherwise)));
          }
        });
        add_leaves(row, {at.begin(), at.end()});
      });
    });
  }

  /// Lays the block out as [columns, rows]. The last row stands in for those that are missing.
  void transpose_block(Expr first_row, Expr rows) const {
    const int lanes = schedule_.lanes;
    loop(0, schedule_.block_rows(), lanes, [&](Expr row) {
      const auto transpose_square = [&](Expr column, const Lanes& part) {
        Exprs square;
        for (int i = 0; i < lanes; ++i)
          square.push_back(
              (kernel_.address(x_, {first_row + lesser(row + i, rows - 1)}) + column).load(part));
        square = transpose(square);
        for (int i = 0; i < std::min<int64_t>(lanes, columns_); ++i)
          (transposed_ + (column + i) * schedule_.block_rows() + row).store(square[i]);
      };
      vector_loop(0, columns_, lanes, transpose_square, columns_ % lanes);
    });
  }

  /// The leaves of a few trees are kept, so that a row's total is loaded and stored once for them all.
  void sweep(Pointer trees, Expr rows) const {
    constexpr int kept_trees = 8;
    const int block = schedule_.block_rows();
    const Pointer found = Pointer::on_stack(words_, int64_t{kept_trees} * block);
    for_each_run(trees, kept_trees, [&](Pointer run, int count) {
      loop(0, count, [&](Expr tree) { sweep_tree(run + tree * 2, found + tree * block); });
      loop(0, rows, [&](Expr row) {
        Exprs leaves;
        for (int tree = 0; tree < count; ++tree) leaves.push_back(index(read(found + row, tree * block)));
        add_leaves(row, leaves);
      });
    });
  }

  void sweep_tree(Pointer tree, Pointer found) const {
    const int lanes = schedule_.lanes;
    const Expr root = index(read(tree, 0));
    std::vector<Var> at;
    at.reserve(schedule_.vectors);
    for (int i = 0; i < schedule_.vectors; ++i) at.emplace_back(filled(words_, lanes, root));
    const Var here(filled(words_, lanes, root));
    loop(root, index(read(tree, 1)), [&](Expr split) {
      const Pointer fields = fields_of(split),
                    values = transposed_ + index(read(fields, Forest::column)) * schedule_.block_rows();
      for (int i = 0; i < schedule_.vectors; ++i) {
        const Expr child = select((values + i * lanes).load({lanes}) <= threshold_in(fields),
                                  splat(read(fields, Forest::at_most), lanes),
                                  splat(read(fields, Forest::otherwise), lanes));
        at[i].set(select(equal(at[i], here), child, at[i]));
      }
      here.set(here.get() + 1);
    });
    for (int i = 0; i < schedule_.vectors; ++i) (found + i * lanes).store(at[i]);
  }

  Kernel& kernel_;
  const ForestSchedule& schedule_;
  StridedOperand x_;
  Reduction reduction_;
  DType floats_, words_;
  int64_t columns_, width_, tree_count_;
  Pointer nodes_, leaves_;  // both at node 0
  Pointer trees_, totals_, transposed_;
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const ForestSchedule& schedule) {
  const ForestKernel forest(kernel, schedule);
  const Dim rows = kernel.anchor().operand(0)->shape()[0];
  kernel.for_each_item([&](Expr item) {
    const Expr share(schedule.rows_of_an_item(rows)), first = item * share;
    forest.emit_block(first, lesser(Expr(rows) - first, share));
  });
}

}  // namespace kiln::emit
