// What the operators of ai.onnx.ml have in common. Where ONNX's text is vague, they do what ONNX Runtime
// does.
#pragma once

#include "kiln/capture/onnx/call.h"

namespace kiln::onnx {

using Numbers = std::vector<double>;

Tensor vector_of(const Numbers& values, DType dtype = DType::f32);
Tensor vector_of(const Ints& values, DType dtype = DType::i64);
/// A list attribute, which is empty if it is left out.
Numbers numbers_of(Call& node, std::string_view name);

/// The first input as [rows, features]. A vector is one row.
Tensor feature_rows(Call& node, DType dtype = DType::f32);

/// In the order in which TreeEnsemble numbers them.
enum class PostTransform : uint8_t { none, softmax, logistic, softmax_zero, probit };
PostTransform post_transform_of(Call& node);
/// Of [rows, columns]. A lone column takes no transform but the probit.
Tensor transformed(const Tensor& scores, PostTransform transform);
/// Two columns from one, which is the second class's margin or its share. Only the logistic transform
/// applies.
Tensor for_both_classes(const Tensor& score, bool is_margin, PostTransform transform);

/// A classifier's labels, which are integers or strings.
class Classes {
 public:
  /// Operators differ in what they call the list of integers.
  Classes(Call& node, std::string_view integers);

  int64_t count() const;
  /// The labels at these positions.
  Datum at(const Tensor& positions) const;
  const Labels& labels() const { return *labels_; }

 private:
  std::shared_ptr<const Labels> labels_;
};

}  // namespace kiln::onnx
