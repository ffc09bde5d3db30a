#include "kiln/server/models/entry_point.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "kiln/support/dimension_names.h"

namespace kiln::server {

EntryPoint::EntryPoint(const runtime::Executable& executable, size_t index)
    : index(index),
      entry(executable.entries()[index]),
      inputs(entry.inputs()),
      outputs(entry.outputs()),
      batch_dim(entry.batch_dim()),
      is_streamed(!entry.streamed_inputs().empty() || !entry.streamed_outputs().empty()),
      predictor_(executable, index) {}

void EntryPoint::put_in_order(std::vector<Tensor>& given) const {
  std::vector<std::optional<Tensor>> found(inputs.size());
  for (Tensor& tensor : given) {
    const size_t position = entry.find_input(tensor.name);
    const kiln_tensor_info& info = inputs[position];
    if (found[position]) throw Refusal(fmt::format("input '{}' is given twice", info.name));
    if (tensor.dtype != info.dtype)
      throw Refusal(fmt::format("input '{}': expected {}, got {}", info.name, datatype_of(info.dtype),
                                datatype_of(tensor.dtype)));
    if (tensor.shape.size() != info.rank)
      throw Refusal(
          fmt::format("input '{}': expected {} axes, got {}", info.name, info.rank, tensor.shape.size()));
    found[position] = std::move(tensor);
  }
  given.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!found[i]) throw Refusal(fmt::format("input '{}' is missing", inputs[i].name));
    given.push_back(std::move(*found[i]));
  }
}

runtime::Prediction EntryPoint::predict(std::span<const runtime::TensorView> tensors) const {
  const std::scoped_lock lock(mutex_);
  return predictor_.predict(tensors);
}

bool EntryPoint::is_batch_axis(const kiln_tensor_info& info, size_t axis) const {
  return batch_dim && info.shape[axis] < 0 &&
         declared_name(info.shape_text[axis]) == declared_name(batch_dim->name);
}

std::optional<size_t> EntryPoint::batch_axis(const kiln_tensor_info& info) const {
  for (size_t axis = 0; axis < info.rank; ++axis)
    if (is_batch_axis(info, axis)) return axis;
  return std::nullopt;
}

std::optional<int64_t> EntryPoint::rows_of(const std::vector<Tensor>& tensors) const {
  std::optional<int64_t> rows;
  for (size_t i = 0; i < inputs.size(); ++i)
    if (const auto axis = batch_axis(inputs[i])) {
      if (rows && rows != tensors[i].shape[*axis]) return std::nullopt;
      rows = tensors[i].shape[*axis];
    }
  return rows;
}

std::vector<runtime::TensorView> views_of(const std::vector<Tensor>& tensors) {
  std::vector<runtime::TensorView> views(tensors.size());
  std::ranges::transform(tensors, views.begin(), &Tensor::view);
  return views;
}

}  // namespace kiln::server
