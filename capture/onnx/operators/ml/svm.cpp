// Support vector machines, laid out as libsvm does.

#include <algorithm>
#include <numeric>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/operators/extremes.h"
#include "kiln/capture/onnx/operators/ml/models.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// Of each row with each vector. A model that has no support vectors is linear.
Tensor kernel_values(Call& node, const Tensor& x, const Tensor& vectors, bool is_linear = false) {
  const std::string_view kind = node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  const Numbers parameters = joined(numbers_of(node, "kernel_params"), {0, 0, 0});
  const double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  if (is_linear || kind == "LINEAR") return linear(x, vectors);
  // Expanding the square into products would cancel away the distances of nearby points.
  if (kind == "RBF") return exp(-gamma * sum(square(unsqueeze(x, {2}) - transpose(vectors)), 1));
  const Tensor products = gamma * linear(x, vectors) + offset;
  return kind == "POLY" ? pow(products, degree) : tanh(products);
}

Tensor matrix_of(Call& node, std::string_view name, int64_t rows) {
  return reshape(vector_of(node.required<Numbers>(name)), {rows, -1});
}

double first_rho(Call& node) {
  const Numbers& rho = node.required<Numbers>("rho");
  if (rho.empty()) fail("rho is empty");
  return rho[0];
}

Results regress(Call& node) {
  const int64_t supports = node.integer("n_supports", 0);
  node.ignore("post_transform");  // ONNX Runtime applies none
  const Tensor x = feature_rows(node), coefficients = matrix_of(node, "coefficients", 1);
  if (supports <= 0) node.ignore("support_vectors");
  const Tensor sums =
      supports > 0
          ? linear(kernel_values(node, x, matrix_of(node, "support_vectors", supports)), coefficients)
          : kernel_values(node, x, coefficients, true);
  const Tensor y = sums + first_rho(node);
  return node.flag("one_class") ? where(y > 0, 1.0, -1.0) : y;
}

/// One classifier for each two classes, in the order (0, 1), (0, 2), ..., (1, 2), ...
struct Pairs {
  explicit Pairs(int64_t classes) {
    for (int64_t i = 0; i < classes; ++i)
      for (int64_t j = i + 1; j < classes; ++j) {
        firsts.push_back(i);
        seconds.push_back(j);
      }
  }

  Ints firsts, seconds;
};

/// [rows, pairs]: above zero for the first class of a pair.
Tensor pair_margins(Call& node, const Ints& supports, const Pairs& pairs) {
  const int64_t classes = std::ssize(supports),
                total = std::accumulate(supports.begin(), supports.end(), Dim()).constant();
  const Tensors values =
      split(kernel_values(node, feature_rows(node), matrix_of(node, "support_vectors", total)),
            to_shape(supports), 1);
  const Tensors coefficients = split(matrix_of(node, "coefficients", classes - 1), to_shape(supports), 1);
  // Each class's vectors have a row of coefficients for each other class.
  Tensors against_others;
  for (int64_t i = 0; i < classes; ++i) against_others.push_back(linear(values[i], coefficients[i]));
  const Tensor sums = concat(against_others, 1), first = vector_of(pairs.firsts),
               second = vector_of(pairs.seconds);
  return take(sums, first * (classes - 1) + second - 1, 1) + take(sums, second * (classes - 1) + first, 1) +
         vector_of(node.required<Numbers>("rho"));
}

/// Wu, Lin and Weng's second way to couple the probabilities of pairs. Each row stops where libsvm would.
Tensor couple(const Tensor& first_wins, const Pairs& pairs, int64_t classes) {
  constexpr int most_rounds = 100;
  const Tensor first = vector_of(pairs.firsts), second = vector_of(pairs.seconds);
  const Dim rows = first_wins.size(0);
  const Tensor upper = put(zeros({rows, classes * classes}), first * classes + second, first_wins, 1);
  const Tensor wins =
      unflatten(put(upper, second * classes + first, 1 - first_wins, 1), 1, {classes, classes});
  const Tensor own = sum(square(wins), 1), q = where(eye(classes, classes, 0, DType::boolean),
                                                     unsqueeze(own, {2}), -wins * transpose(wins));
  const auto residuals = [&](const Tensor& p) {
    const Tensor qp = sum(q * unsqueeze(p, {1}), 2);
    return Tensors{p, qp, sum(p * qp, 1, true)};
  };
  const auto is_open = [&](const Tensors& state) {
    return amax(abs(state[1] - state[2]), 1, true) >= 0.005 / static_cast<double>(classes);
  };
  const auto improve_one = [&](Dim i, const Tensors& state) {
    const Tensor &p = state[0], &qp = state[1], &pqp = state[2], qp_i = narrow(qp, 1, i, 1),
                 q_ii = narrow(own, 1, i, 1);
    const Tensor change = (pqp - qp_i) / q_ii, total = 1 + change;
    return Tensors{where(arange(classes) == i, p + change, p) / total,
                   (qp + change * select(q, 1, i)) / total,
                   (pqp + change * (change * q_ii + 2 * qp_i)) / total / total};
  };
  const auto goes_on = [&](const Tensors& state) { return any(is_open(state)) & (state[3] < most_rounds); };
  const auto improve = [&](const Tensors& state) {
    const Tensor next = repeat(classes, improve_one, part(state, 0, 3))[0];
    return joined(residuals(where(is_open(state), next, state[0])), {state[3] + 1});
  };
  return while_loop(goes_on, improve,
                    joined(residuals(full({rows, classes}, 1.0 / static_cast<double>(classes))),
                           {zeros({}, DType::i64)}))[0];
}

Results classify_linearly(Call& node, const Classes& classes, PostTransform transform) {
  node.ignore("support_vectors");
  const Tensor weights = matrix_of(node, "coefficients", classes.count());
  const Tensor scores = kernel_values(node, feature_rows(node), weights, true) + first_rho(node);
  Tensor best = best_position(scores, 1);
  if (classes.count() == 2)
    best = where(where(all(weights >= 0), amax(scores, 1) >= 0.5, amax(scores, 1) > 0), 1, best);
  return Data{classes.at(best), transformed(scores, transform)};
}

Results classify(Call& node) {
  const Classes classes(node, "classlabels_ints");
  const PostTransform transform = post_transform_of(node);
  const Ints supports = node.ints("vectors_per_class", {});
  const Numbers slopes = numbers_of(node, "prob_a"), offsets = numbers_of(node, "prob_b");
  if (std::ranges::all_of(supports, [](int64_t count) { return count == 0; }))
    return classify_linearly(node, classes, transform);
  const int64_t count = classes.count();
  if (std::ssize(supports) != count || count < 2 ||
      std::ssize(node.required<Numbers>("rho")) != count * (count - 1) / 2)
    fail("expected a number of vectors for each of two or more classes, and a rho for each pair of them");

  const Pairs pairs(count);
  const Tensor margins = pair_margins(node, supports, pairs),
               winners = where(margins > 0, vector_of(pairs.firsts), vector_of(pairs.seconds));
  const Tensor votes = scatter(zeros({margins.size(0), count}, DType::i32), winners, 1, 1, {Combine::sum});
  const Datum label = classes.at(argmax(votes, 1));
  if (!slopes.empty()) {
    const Tensor first_wins =
        clip(sigmoid(-(margins * vector_of(slopes) + vector_of(offsets))), 1e-7, 1 - 1e-7);
    return Data{label, transformed(couple(first_wins, pairs, count), transform)};
  }
  if (count > 2) return Data{label, transformed(margins, transform)};
  return Data{label, for_both_classes(margins, transform == PostTransform::none, transform)};
}

}  // namespace

Operators ml_svm_operators() {
  return {
      {"ai.onnx.ml.SVMClassifier", classify},
      {"ai.onnx.ml.SVMRegressor", regress},
  };
}

}  // namespace kiln::onnx
