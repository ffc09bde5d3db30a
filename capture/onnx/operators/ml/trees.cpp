// The three operators that hold tree ensembles.

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/operators/extremes.h"
#include "kiln/capture/onnx/operators/ml/ensemble.h"
#include "kiln/capture/onnx/operators/ml/models.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

using Test = Ensemble::Test;

/// A list of floats, or the tensor that later opsets allow in its place.
Numbers precise_numbers(Call& node, const std::string& name) {
  const Numbers floats = numbers_of(node, name);
  const auto* tensor = node.find<TensorProto>(name + "_as_tensor");
  return tensor ? node.scope().file().load(*tensor).values<double>() : floats;
}

Numbers tensor_numbers(Call& node, std::string_view name) {
  const auto* tensor = node.find<TensorProto>(name);
  return tensor ? node.scope().file().load(*tensor).values<double>() : Numbers();
}

template <class... Lists>
void expect_lengths(size_t count, std::string_view what, const Lists&... lists) {
  if (((lists.size() != count) || ...)) fail("the lists of the {} must have one length", what);
}

Ints missing_flags(Call& node, size_t count) {
  const Ints flags = node.ints("nodes_missing_value_tracks_true", {});
  return flags.empty() ? Ints(count) : flags;
}

Test test_named(std::string_view mode) {
  const std::initializer_list<std::string_view> names{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                      "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::ranges::find(names, mode);
  if (found == names.end()) fail("the node mode '{}' is not supported", mode);
  return static_cast<Test>(found - names.begin());
}

/// The older form, in which splits and leaves are nodes with numbers in their trees. `stem` starts the names
/// of the lists of weights.
Ensemble read_numbered_nodes(Call& node, const std::string& stem, int64_t targets) {
  const Ints &trees = node.required<Ints>("nodes_treeids"), &ids = node.required<Ints>("nodes_nodeids");
  const Ints &features = node.required<Ints>("nodes_featureids"), missing = missing_flags(node, ids.size());
  const Ints &if_true = node.required<Ints>("nodes_truenodeids"),
             &if_false = node.required<Ints>("nodes_falsenodeids");
  const Names& modes = node.required<Names>("nodes_modes");
  const Numbers values = precise_numbers(node, "nodes_values");
  expect_lengths(ids.size(), "nodes", trees, features, missing, if_true, if_false, modes, values);
  for (const std::string_view hint : {"nodes_hitrates", "nodes_hitrates_as_tensor"}) node.ignore(hint);

  Ensemble ensemble{.targets = targets};
  std::map<std::pair<int64_t, int64_t>, Ensemble::Child> children;
  std::set<int64_t> seen_trees;
  for (int64_t i = 0, splits = 0; i < std::ssize(ids); ++i) {
    const Ensemble::Child child = modes[i] == "LEAF" ? ~std::ssize(ensemble.leaves) : splits++;
    if (child < 0) ensemble.leaves.emplace_back();
    if (!children.emplace(std::pair(trees[i], ids[i]), child).second)
      fail("tree {} has two nodes {}", trees[i], ids[i]);
    if (seen_trees.insert(trees[i]).second) ensemble.roots.push_back(child);
  }
  const auto child = [&](int64_t tree, int64_t id) {
    const auto found = children.find({tree, id});
    if (found == children.end()) fail("tree {} has no node {}", tree, id);
    return found->second;
  };
  for (size_t i = 0; i < ids.size(); ++i)
    if (modes[i] != "LEAF")
      ensemble.splits.push_back({features[i],
                                 test_named(modes[i]),
                                 {values[i]},
                                 missing[i] != 0,
                                 child(trees[i], if_true[i]),
                                 child(trees[i], if_false[i])});

  const Ints &leaf_trees = node.required<Ints>(stem + "_treeids"),
             &leaf_ids = node.required<Ints>(stem + "_nodeids");
  const Ints& leaf_targets = node.required<Ints>(stem + "_ids");
  const Numbers weights = precise_numbers(node, stem + "_weights");
  expect_lengths(weights.size(), "weights", leaf_trees, leaf_ids, leaf_targets);
  for (size_t i = 0; i < weights.size(); ++i)
    if (const Ensemble::Child leaf = child(leaf_trees[i], leaf_ids[i]); leaf < 0)
      ensemble.leaves[~leaf].push_back({leaf_targets[i], weights[i]});
  return ensemble;
}

Tensor rows_for_trees(Call& node) {
  return feature_rows(node, node[0].dtype() == DType::f64 ? DType::f64 : DType::f32);
}

/// In the order in which TreeEnsemble numbers them.
enum class Aggregate : uint8_t { average, sum, min, max };

Tensor aggregated(const Ensemble& ensemble, const Tensor& x, Aggregate how) {
  const Tensor totals = ensemble.scores(x, how == Aggregate::min   ? Reduction::min
                                           : how == Aggregate::max ? Reduction::max
                                                                   : Reduction::sum);
  return how == Aggregate::average ? totals / ensemble.roots.size() : totals;
}

Tensor with_base(const Tensor& scores, Numbers base) {
  if (base.empty()) return scores;
  if (scores.size(1).constant() < std::ssize(base)) fail("there are more base values than targets");
  base.resize(scores.size(1).constant());
  return scores + vector_of(base, scores.dtype());
}

Results regress(Call& node) {
  const std::initializer_list<std::string_view> names{"AVERAGE", "SUM", "MIN", "MAX"};
  const auto how = static_cast<Aggregate>(
      std::ranges::find(names, node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})) -
      names.begin());
  const Tensor totals = aggregated(read_numbered_nodes(node, "target", node.integer("n_targets", 1)),
                                   rows_for_trees(node), how);
  return cast(transformed(with_base(totals, precise_numbers(node, "base_values")), post_transform_of(node)),
              DType::f32);
}

/// Of two classes, the leaves may weigh only one. That score speaks for the second class: it is its share if
/// no weight is negative, and otherwise its margin.
Results classify_by_one_score(Call& node, const Classes& classes, Ensemble ensemble, int64_t weighed,
                              const Numbers& base) {
  bool is_margin = false;
  for (auto& leaf : ensemble.leaves)
    for (Ensemble::Weight& weight : leaf) {
      weight.target = 0;
      is_margin |= weight.value < 0;
    }
  ensemble.targets = 1;
  const PostTransform transform = post_transform_of(node);
  const Tensor score = with_base(ensemble.scores(rows_for_trees(node), Reduction::sum),
                                 weighed < std::ssize(base) ? Numbers{base[weighed]} : Numbers());
  const Tensor both = weighed == 1 || base.size() == 2
                          ? transformed(where(arange(2) == weighed, score, 0), transform)
                          : for_both_classes(score, is_margin, transform);
  return Data{classes.at(select(score, 1, 0) > (is_margin ? 0 : 0.5)), cast(both, DType::f32)};
}

Results classify(Call& node) {
  const Classes classes(node, "classlabels_int64s");
  const Ensemble ensemble = read_numbered_nodes(node, "class", classes.count());
  const Numbers base = precise_numbers(node, "base_values");
  const Ints& listed = node.required<Ints>("class_ids");
  const std::set<int64_t> weighed(listed.begin(), listed.end());
  if (classes.count() == 2 && (weighed == std::set<int64_t>{0} || weighed == std::set<int64_t>{1}))
    return classify_by_one_score(node, classes, ensemble, *weighed.begin(), base);
  const Tensor scores = with_base(ensemble.scores(rows_for_trees(node), Reduction::sum), base);
  Ints takes_part;
  for (int64_t i = 0; i < classes.count(); ++i)
    takes_part.push_back(i < std::ssize(base) || weighed.contains(i));
  return Data{classes.at(best_position(where(vector_of(takes_part, DType::boolean), scores, -INFINITY), 1)),
              cast(transformed(scores, post_transform_of(node)), DType::f32)};
}

template <class Enum>
Enum numbered(double number, Enum last, std::string_view what) {
  if (!(number >= 0 && number <= static_cast<int>(last))) fail("{} {} is not supported", what, number);
  return static_cast<Enum>(static_cast<int>(number));
}

/// The form of opset 5, with splits and leaves in lists of their own.
Results evaluate_ensemble(Call& node) {
  const Ints &features = node.required<Ints>("nodes_featureids"),
             missing = missing_flags(node, features.size());
  const Ints &if_true = node.required<Ints>("nodes_truenodeids"),
             &true_is_leaf = node.required<Ints>("nodes_trueleafs");
  const Ints &if_false = node.required<Ints>("nodes_falsenodeids"),
             &false_is_leaf = node.required<Ints>("nodes_falseleafs");
  const Numbers modes = tensor_numbers(node, "nodes_modes"), values = tensor_numbers(node, "nodes_splits");
  const Numbers members = tensor_numbers(node, "membership_values"),
                weights = tensor_numbers(node, "leaf_weights");
  const Ints& targets = node.required<Ints>("leaf_targetids");
  expect_lengths(features.size(), "nodes", missing, if_true, true_is_leaf, if_false, false_is_leaf, modes,
                 values);
  expect_lengths(weights.size(), "leaves", targets);
  node.ignore("nodes_hitrates");

  Ensemble ensemble{.roots = node.required<Ints>("tree_roots"), .targets = node.integer("n_targets", 1)};
  for (size_t i = 0; i < weights.size(); ++i) ensemble.leaves.push_back({{targets[i], weights[i]}});
  // A NaN ends each set.
  auto next_member = members.begin();
  for (size_t i = 0; i < features.size(); ++i) {
    Ensemble::Split split{features[i],
                          numbered(modes[i], Test::member, "the node mode"),
                          {values[i]},
                          missing[i] != 0,
                          true_is_leaf[i] != 0 ? ~if_true[i] : if_true[i],
                          false_is_leaf[i] != 0 ? ~if_false[i] : if_false[i]};
    if (split.test == Test::member) {
      const auto end =
          std::find_if(next_member, members.end(), [](double value) { return std::isnan(value); });
      split.values.assign(std::exchange(next_member, end == members.end() ? end : end + 1), end);
    }
    ensemble.splits.push_back(std::move(split));
  }
  const Tensor totals =
      aggregated(ensemble, rows_for_trees(node),
                 numbered(node.integer("aggregate_function", 1), Aggregate::max, "aggregate_function"));
  return cast(transformed(totals, numbered(node.integer("post_transform", 0), PostTransform::probit,
                                           "post_transform")),
              node[0].dtype());
}

}  // namespace

Operators ml_tree_operators() {
  return {
      {"ai.onnx.ml.TreeEnsemble", evaluate_ensemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", classify},
      {"ai.onnx.ml.TreeEnsembleRegressor", regress},
  };
}

}  // namespace kiln::onnx
