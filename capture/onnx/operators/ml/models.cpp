#include "kiln/capture/onnx/operators/ml/models.h"

#include <algorithm>
#include <numbers>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// By Winitzki's approximation of the inverse error function, which ONNX's reference uses too.
Tensor probit(const Tensor& share) {
  constexpr double a = 0.147;
  const Tensor x = 2 * share - 1, logarithm = log((1 - x) * (1 + x));
  const Tensor middle = 2 / (std::numbers::pi * a) + logarithm / 2;
  return std::numbers::sqrt2 * copysign(sqrt(sqrt(square(middle) - logarithm / a) - middle), x);
}

/// Scores of zero get no share.
Tensor softmax_of_nonzero(const Tensor& scores) {
  const Tensor largest = amax(scores, 1, true), powers = where(abs(scores) > 1e-7, exp(scores - largest), 0);
  return where(abs(scores) > 1e-7, powers, scores * exp(-largest)) / sum(powers, 1, true);
}

}  // namespace

Tensor vector_of(const Numbers& values, DType dtype) {
  return constant(Array::of(dtype, {std::ssize(values)}, values));
}
Tensor vector_of(const Ints& values, DType dtype) {
  return constant(Array::of(dtype, {std::ssize(values)}, values));
}

Numbers numbers_of(Call& node, std::string_view name) {
  const Numbers* values = node.find<Numbers>(name);
  return values ? *values : Numbers();
}

Tensor feature_rows(Call& node, DType dtype) {
  const Tensor x = cast(node[0], dtype);
  require_rank(x, 1, 2, "features");
  return x.rank() == 1 ? unsqueeze(x, {0}) : x;
}

PostTransform post_transform_of(Call& node) {
  const std::initializer_list<std::string_view> names{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO",
                                                      "PROBIT"};
  return static_cast<PostTransform>(std::ranges::find(names, node.choice("post_transform", names)) -
                                    names.begin());
}

Tensor transformed(const Tensor& scores, PostTransform transform) {
  if (scores.size(1) == 1 && transform != PostTransform::probit) return scores;
  switch (transform) {
    case PostTransform::softmax: return softmax(scores, 1);
    case PostTransform::logistic: return sigmoid(scores);
    case PostTransform::softmax_zero: return softmax_of_nonzero(scores);
    case PostTransform::probit: return probit(scores);
    case PostTransform::none: break;
  }
  return scores;
}

Tensor for_both_classes(const Tensor& score, bool is_margin, PostTransform transform) {
  const Tensor margins = score * vector_of(Numbers{-1, 1}, score.dtype());
  if (transform == PostTransform::logistic) return sigmoid(margins);
  return is_margin ? margins : where(arange(2) == 0, 1 - score, score);
}

Classes::Classes(Call& node, std::string_view integers) {
  const Ints numbers = node.ints(integers, {});
  const Names* texts = node.find<Names>("classlabels_strings");
  if (texts && !texts->empty())
    labels_ = std::make_shared<Labels>(Labels{.list = Strings(texts->begin(), texts->end())});
  else
    labels_ = std::make_shared<Labels>(Labels{.list = numbers});
  if (count() == 0) fail("expected labels in {} or classlabels_strings", integers);
}

int64_t Classes::count() const {
  return std::visit([](const auto& list) { return std::ssize(list); }, labels_->list);
}

Datum Classes::at(const Tensor& positions) const {
  const Tensor numbers = cast(positions, DType::i64);
  const Ints* list = std::get_if<Ints>(&labels_->list);
  if (list == nullptr) return Labelled{numbers, labels_};
  return *list == first_axes(count()) ? numbers : take(vector_of(*list), numbers);
}

}  // namespace kiln::onnx
