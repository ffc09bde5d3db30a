#include "kiln/capture/onnx/datum.h"

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/shape.h"

namespace kiln::onnx {

Tensors tensors_in(const Data& data) {
  Tensors tensors;
  for (const Datum& datum : data) {
    if (!std::holds_alternative<Tensor>(datum))
      fail("expected a tensor of numbers, not a sequence, strings or maps");
    tensors.push_back(std::get<Tensor>(datum));
  }
  return tensors;
}

Labelled labelled(Strings texts, const Ints& shape) {
  const Tensor positions = ops::reshape(ops::arange(texts.size()), to_shape(shape));
  return {positions, std::make_shared<Labels>(Labels{.list = std::move(texts)})};
}

Form::Form(const Datum& datum, const Sequence::IsLocal& is_local) : kind_(datum.index()) {
  if (const auto* sequence = std::get_if<Sequence>(&datum)) layout_ = sequence->layout(is_local);
  if (const auto* labelled = std::get_if<Labelled>(&datum)) labels_ = labelled->labels;
  if (const auto* uncomputed = std::get_if<Uncomputed>(&datum)) fail("{}", uncomputed->complaint);
}

Form Form::joined_with(const Form& other, std::string_view what) const {
  if (kind_ != other.kind_ || (labels_ && labels_->list != other.labels_->list))
    fail("{} must always be a tensor, or always a sequence, and keep its labels", what);
  Form both = *this;
  if (layout_) both.layout_ = layout_->joined_with(*other.layout_);
  return both;
}

Tensors Form::parts_of(const Datum& datum) const {
  if (layout_) return std::get<Sequence>(datum).parts(*layout_);
  if (labels_) return {std::get<Labelled>(datum).tensor};
  return std::holds_alternative<Absent>(datum) ? Tensors() : Tensors{std::get<Tensor>(datum)};
}

Datum Form::take_from(std::span<const Tensor>& parts) const {
  if (layout_) return Sequence::take_from(parts, *layout_);
  if (labels_) return Labelled{take_one(parts), labels_};
  return kind_ == Datum(Absent{}).index() ? Datum(Absent{}) : take_one(parts);
}

Forms forms_of(const Data& data, const Sequence::IsLocal& is_local) {
  Forms forms;
  for (const Datum& datum : data) forms.emplace_back(datum, is_local);
  return forms;
}

Forms joined_forms(const Forms& a, const Forms& b, std::string_view what) {
  if (a.size() != b.size()) fail("expected {} {}s, got {}", a.size(), what, b.size());
  Forms both;
  for (size_t i = 0; i < a.size(); ++i) both.push_back(a[i].joined_with(b[i], fmt::format("{} {}", what, i)));
  return both;
}

Tensors parts_of(const Data& data, const Forms& forms) {
  Tensors parts;
  for (size_t i = 0; i < forms.size(); ++i) parts = joined(std::move(parts), forms[i].parts_of(data[i]));
  return parts;
}

Data data_from(const Tensors& parts, const Forms& forms) {
  std::span<const Tensor> rest = parts;
  Data data;
  for (const Form& form : forms) data.push_back(form.take_from(rest));
  data.insert(data.end(), rest.begin(), rest.end());
  return data;
}

}  // namespace kiln::onnx
