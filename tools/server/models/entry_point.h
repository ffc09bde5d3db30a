#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kiln/runtime/api/predictor.h"
#include "kiln/server/calls/messages.h"

namespace kiln::server {

/// One entry point of a version. Any thread may use it.
class EntryPoint {
 public:
  EntryPoint(const runtime::Executable& executable, size_t index);

  /// Puts a request's inputs in the entry point's order. Throws unless each is there once, with the right
  /// type and rank. None may be missing, since a context would keep that of an earlier request.
  void put_in_order(std::vector<Tensor>& given) const;

  runtime::Prediction predict(std::span<const runtime::TensorView> tensors) const;

  /// The position of the first axis that is the batch dimension.
  std::optional<size_t> batch_axis(const kiln_tensor_info& info) const;
  /// The size of the batch dimension, if the inputs have one size for it. Only such calls can be joined.
  std::optional<int64_t> rows_of(const std::vector<Tensor>& tensors) const;

  const size_t index;
  const runtime::Entry entry;
  const std::vector<kiln_tensor_info> inputs, outputs;
  const kiln_dim_info* const batch_dim;  ///< Null unless the compiler has proved calls independent.
  const bool is_streamed;  ///< Whether it has streamed inputs or outputs, which a request cannot carry.

 private:
  bool is_batch_axis(const kiln_tensor_info& info, size_t axis) const;

  mutable std::mutex mutex_;
  mutable runtime::Predictor predictor_;
};

std::vector<runtime::TensorView> views_of(const std::vector<Tensor>& tensors);

}  // namespace kiln::server
