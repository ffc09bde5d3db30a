#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/operators/extremes.h"
#include "kiln/capture/onnx/operators/ml/models.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Tensor linear_scores(Call& node, int64_t count) {
  if (count < 1) fail("expected at least one target");
  const Tensor weights = reshape(vector_of(node.required<Numbers>("coefficients")), {count, -1});
  const Numbers intercepts = numbers_of(node, "intercepts");
  return linear(feature_rows(node), weights,
                std::ssize(intercepts) == count ? OptionalTensor(vector_of(intercepts)) : std::nullopt);
}

Results classify(Call& node) {
  const Classes classes(node, "classlabels_ints");
  const PostTransform transform = post_transform_of(node);
  node.ignore("multi_class");  // it tells how the model was trained
  const int64_t intercepts = std::ssize(numbers_of(node, "intercepts"));
  const Tensor scores = linear_scores(node, intercepts > 0 ? intercepts : classes.count());
  if (scores.size(1) == classes.count())
    return Data{classes.at(best_position(scores, 1)), transformed(scores, transform)};
  if (scores.size(1) != 1 || classes.count() != 2)
    fail("expected {} intercepts, got {}", classes.count(), intercepts);
  return Data{classes.at(select(scores, 1, 0) > 0), for_both_classes(scores, false, transform)};
}

Results regress(Call& node) {
  return transformed(linear_scores(node, node.integer("targets", 1)), post_transform_of(node));
}

}  // namespace

Operators ml_linear_operators() {
  return {
      {"ai.onnx.ml.LinearClassifier", classify},
      {"ai.onnx.ml.LinearRegressor", regress},
  };
}

}  // namespace kiln::onnx
