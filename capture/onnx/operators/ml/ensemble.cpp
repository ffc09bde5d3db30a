// The `forest` primitive has one test, `column <= threshold`, which a NaN fails. ONNX's other tests become
// that one by a nudged threshold, a negated column, or a column that says whether a feature is in a set.

#include "kiln/capture/onnx/operators/ml/ensemble.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "kiln/capture/onnx/operators/ml/models.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/forest.h"

namespace kiln::onnx {
namespace {

using namespace ops;
using Child = Ensemble::Child;
using Test = Ensemble::Test;

/// Trees that share splits are stored apart, and each leaf has a value for every target that its tree serves.
constexpr int64_t most_table_elements = int64_t{1} << 30;

struct Column {
  enum class Kind : uint8_t { plain, negated, outside_set };
  Kind kind;
  int64_t feature;
  std::vector<double> members;
  bool holds_nan = false;

  auto operator<=>(const Column&) const = default;
};

struct Comparison {
  Column column;
  double limit;
  bool is_strict;
  Child within, beyond;
};

Comparison comparison_for(const Ensemble::Split& split) {
  if (split.test >= Test::equal) {
    Column column{Column::Kind::outside_set, split.feature, split.values,
                  split.is_true_if_missing && split.test != Test::unequal};
    std::erase_if(column.members, [](double value) { return std::isnan(value); });
    const bool flips = split.test == Test::unequal;
    return {column, 0, false, flips ? split.if_false : split.if_true, flips ? split.if_true : split.if_false};
  }
  // The comparison must hold for the child to which a NaN does not go.
  const bool flips = split.is_true_if_missing;
  const bool is_upper_limit = (split.test == Test::at_most || split.test == Test::below) != flips;
  const bool is_strict = (split.test == Test::below || split.test == Test::above) != flips;
  const double value = split.values.front();
  const bool always_holds = flips && std::isnan(value);
  return {{is_upper_limit ? Column::Kind::plain : Column::Kind::negated, split.feature},
          always_holds     ? HUGE_VAL
          : is_upper_limit ? value
                           : -value,
          is_strict && !always_holds,
          flips ? split.if_false : split.if_true,
          flips ? split.if_true : split.if_false};
}

/// The bits of the largest float for which the comparison holds, or of a NaN if there is none.
template <class Float, class Word>
int64_t threshold_bits(const Comparison& comparison) {
  const auto holds = [&](Float x) {
    return comparison.is_strict ? x < comparison.limit : x <= comparison.limit;
  };
  auto threshold = static_cast<Float>(comparison.limit);
  if (!holds(threshold)) threshold = std::nextafter(threshold, -std::numeric_limits<Float>::infinity());
  return std::bit_cast<Word>(holds(threshold) ? threshold : std::numeric_limits<Float>::quiet_NaN());
}

/// The columns that the splits test.
class Columns {
 public:
  explicit Columns(const std::vector<Comparison>& comparisons) {
    for (const Comparison& comparison : comparisons) {
      if (comparison.column.feature < 0) fail("feature {} is negative", comparison.column.feature);
      numbers_.emplace(comparison.column, 0);
      features_ = std::max(features_, comparison.column.feature + 1);
      are_plain_ = are_plain_ && comparison.column.kind == Column::Kind::plain;
    }
    // The kernel then reads the rows as they are, unless that would have it pass over most of them.
    are_plain_ = are_plain_ && 4 * std::ssize(numbers_) >= features_;
    for (int64_t next = 0; auto& [column, number] : numbers_) number = are_plain_ ? column.feature : next++;
  }

  int64_t number_of(const Column& column) const { return numbers_.at(column); }

  Tensor of(const Tensor& x) const {
    require_at_most(features_, x.size(1), "the rows must have every feature that the trees test");
    if (numbers_.empty()) return zeros({x.size(0), 1}, x.dtype());
    if (are_plain_) return narrow(x, 1, 0, features_);
    Ints features, set_features, holds_nan;
    Numbers signs, members;
    size_t largest_set = 1;
    for (const auto& [column, number] : numbers_) largest_set = std::max(largest_set, column.members.size());
    for (const auto& [column, number] : numbers_) {
      if (column.kind != Column::Kind::outside_set) {
        features.push_back(column.feature);
        signs.push_back(column.kind == Column::Kind::plain ? 1 : -1);
        continue;
      }
      set_features.push_back(column.feature);
      holds_nan.push_back(column.holds_nan);
      if (std::ssize(members) > most_table_elements) fail("the sets of categories are too large");
      members = joined(joined(std::move(members), column.members),
                       Numbers(largest_set - column.members.size(), NAN));
    }
    Tensors pieces;
    if (!features.empty()) pieces.push_back(take(x, vector_of(features), 1) * vector_of(signs, x.dtype()));
    if (set_features.empty()) return pieces[0];
    const Tensor tested = take(x, vector_of(set_features), 1);
    const Tensor sets = transpose(reshape(vector_of(members, x.dtype()), {set_features.size(), largest_set}));
    const Tensor is_inside =
        any(unsqueeze(tested, {1}) == sets, 1) | (isnan(tested) & vector_of(holds_nan, DType::boolean));
    return concat(joined(pieces, {cast(~is_inside, x.dtype())}), 1);
  }

 private:
  std::map<Column, int64_t> numbers_;
  int64_t features_ = 0;
  bool are_plain_ = true;
};

struct Tree {
  Child root;
  Ints splits;  // each before its children
  std::set<int64_t> targets;
};

Tree collect_tree(const Ensemble& ensemble, Child root) {
  Tree tree{root};
  std::unordered_map<Child, bool> is_finished;
  for (std::vector<std::pair<Child, bool>> pending{{root, false}}; !pending.empty();) {
    const auto [node, has_its_children] = pending.back();
    pending.pop_back();
    if (node >= std::ssize(ensemble.splits) || ~node >= std::ssize(ensemble.leaves))
      fail("a tree names a node that does not exist");
    if (node < 0) {
      for (const Ensemble::Weight& weight : ensemble.leaves[~node]) tree.targets.insert(weight.target);
    } else if (has_its_children) {
      is_finished[node] = true;
      tree.splits.push_back(node);
    } else if (const auto [state, is_new] = is_finished.emplace(node, false); is_new) {
      pending.insert(
          pending.end(),
          {{node, true}, {ensemble.splits[node].if_true, false}, {ensemble.splits[node].if_false, false}});
    } else if (!state->second) {
      fail("a tree has a cycle");
    }
  }
  std::ranges::reverse(tree.splits);
  if (!tree.targets.empty() && (*tree.targets.begin() < 0 || *tree.targets.rbegin() >= ensemble.targets))
    fail("a leaf names a target outside the {} that there are", ensemble.targets);
  return tree;
}

/// Boosting gives each class trees of its own, which then form a group with one number in each leaf. Shorter
/// groups are filled up with trees that add nothing.
std::vector<std::vector<Tree>> group_trees(const Ensemble& ensemble) {
  std::vector<Tree> trees;
  int64_t splits = 0;
  for (const Child root : ensemble.roots) {
    splits += std::ssize(trees.emplace_back(collect_tree(ensemble, root)).splits);
    if (splits * Forest::field_count > most_table_elements) fail("the trees have too many splits");
  }
  const auto serves_one = [](const Tree& tree) { return tree.targets.size() <= 1; };
  if (ensemble.targets > std::ssize(trees) || !std::ranges::all_of(trees, serves_one)) return {trees};
  std::vector<std::vector<Tree>> groups(ensemble.targets);
  for (const Tree& tree : trees) groups[tree.targets.empty() ? 0 : *tree.targets.begin()].push_back(tree);
  const size_t longest = std::ranges::max(groups, {}, &std::vector<Tree>::size).size();
  if (longest * groups.size() > 4 * trees.size()) return {trees};
  for (std::vector<Tree>& group : groups) group.resize(longest, {~std::ssize(ensemble.leaves)});
  return groups;
}

/// One more than the ensemble has, which adds nothing.
Tensor leaf_table(const Ensemble& ensemble, int64_t width, Reduction reduction, DType dtype) {
  const int64_t count = std::ssize(ensemble.leaves) + 1;
  if (width > most_table_elements / count) fail("the trees have too many leaves for {} targets", width);
  Numbers values(count * width, identity_of(reduction, dtype).values<double>()[0]);
  for (int64_t leaf = 0; leaf + 1 < count; ++leaf)
    for (const auto& [target, weight] : ensemble.leaves[leaf]) {
      if (width > 1 && (target < 0 || target >= width)) continue;  // No tree reaches this leaf.
      double& value = values[leaf * width + (width == 1 ? 0 : target)];
      value = apply(combiner(reduction), value, weight);
    }
  return constant(Array::of(dtype, {count, width}, values));
}

}  // namespace

Tensor Ensemble::scores(const Tensor& x, Reduction reduction) const {
  if (targets < 1 || roots.empty()) fail("expected at least one tree and one target");
  std::vector<Comparison> comparisons;
  comparisons.reserve(splits.size());
  for (const Split& split : splits) comparisons.push_back(comparison_for(split));
  const Columns columns(comparisons);
  const std::vector<std::vector<Tree>> groups = group_trees(*this);
  const Tensor values = leaf_table(*this, targets / std::ssize(groups), reduction, x.dtype());

  const int64_t leaf_count = values.size(0).constant();
  Ints nodes, ranges;
  for (int64_t leaf = -leaf_count; leaf < 0; ++leaf) nodes.insert(nodes.end(), {0, 0, leaf, leaf});
  int64_t next = 0;
  Ints numbers(splits.size());
  const auto number_of = [&](Child child) { return child < 0 ? ~child - leaf_count : numbers[child]; };
  for (const std::vector<Tree>& group : groups)
    for (const Tree& tree : group) {
      for (const int64_t split : tree.splits) numbers[split] = next++;
      ranges.insert(ranges.end(), {number_of(tree.root), tree.root < 0 ? number_of(tree.root) : next});
      for (const int64_t split : tree.splits) {
        const Comparison& test = comparisons[split];
        const int64_t bits = x.dtype() == DType::f64 ? threshold_bits<double, int64_t>(test)
                                                     : threshold_bits<float, int32_t>(test);
        nodes.insert(nodes.end(),
                     {bits, columns.number_of(test.column), number_of(test.beyond), number_of(test.within)});
      }
    }
  const Tensor table =
      constant(Array::of(Forest::word_for(x.dtype()), {leaf_count + next, Forest::field_count}, nodes));
  const Tensor trees =
      constant(Array::of(DType::i32, {std::ssize(groups), std::ssize(groups[0]), 2}, ranges));
  const Tensor totals = flatten(emit(Forest{reduction}, {columns.of(x), table, values, trees}), 1);
  return reduction == Reduction::sum
             ? totals
             : where(totals == constant(identity_of(reduction, x.dtype())), 0, totals);
}

}  // namespace kiln::onnx
