// The operators of ai.onnx.ml that prepare features.

#include <cmath>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/operators/ml/models.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// One number for all features, or one for each.
Tensor for_features(const Tensor& values) { return values.size(0) == 1 ? reshape(values, {}) : values; }

Results scale(Call& node) {
  const Tensor x = widened(node[0]);
  const auto setting = [&](std::string_view name) {
    return for_features(vector_of(node.required<Numbers>(name), x.dtype()));
  };
  return cast((x - setting("offset")) * setting("scale"), DType::f32);
}

Results impute(Call& node) {
  const Tensor x = node[0];
  const Numbers floats = numbers_of(node, "imputed_value_floats");
  const Ints integers = node.ints("imputed_value_int64s", {});
  const double missing_float = node.number("replaced_value_float", 0);
  const int64_t missing_integer = node.integer("replaced_value_int64", 0);
  if (is_float(x.dtype()) ? floats.empty() : integers.empty())
    fail("there are no values of {} to impute", x.dtype());
  if (!is_float(x.dtype()))
    return where(x == missing_integer, for_features(vector_of(integers, x.dtype())), x);
  return where(std::isnan(missing_float) ? isnan(x) : x == missing_float,
               for_features(vector_of(floats, x.dtype())), x);
}

Results normalize_rows(Call& node) {
  const Tensor x = cast(node[0], DType::f32);
  require_rank(x, 1, 2, "features");
  const std::string_view norm = node.choice("norm", {"MAX", "L1", "L2"});
  const Tensor size = norm == "MAX" ? amax(x, -1, true) : vector_norm(x, norm == "L1" ? 1 : 2, -1, true);
  return where(size == 0, x, x / size);
}

/// Each input is cut or filled up to its stated width.
Results join_features(Call& node) {
  const Ints& widths = node.required<Ints>("inputdimensions");
  Tensors pieces = node.inputs();
  if (widths.size() != pieces.size()) fail("expected {} inputs, got {}", widths.size(), pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Tensor rows =
        cast(pieces[i].rank() < 2 ? reshape(pieces[i], {1, -1}) : flatten(pieces[i], 1), DType::f32);
    pieces[i] = pad(rows, {0, 0}, {0, widths[i] - rows.size(1)}, 0);
  }
  return concat(pieces, 1);
}

Results extract_features(Call& node) {
  const Tensor picked = take(node[0], flatten(node[1]), -1, NegativeIndex::out_of_range);
  return picked.rank() == 1 ? unsqueeze(picked, {0}) : picked;
}

}  // namespace

Operators ml_feature_operators() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", extract_features},
      {"ai.onnx.ml.Binarizer",
       [](Call& node) -> Results { return cast(node[0] > node.number("threshold", 0), node[0].dtype()); }},
      {"ai.onnx.ml.FeatureVectorizer", join_features},
      {"ai.onnx.ml.Imputer", impute},
      {"ai.onnx.ml.Normalizer", normalize_rows},
      {"ai.onnx.ml.Scaler", scale},
  };
}

}  // namespace kiln::onnx
