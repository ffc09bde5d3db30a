#include "kiln/capture/onnx/file/sparse.h"

#include <algorithm>

#include "kiln/capture/ops.h"

namespace kiln::onnx {
namespace {

/// Where each value lies in the flat tensor. The file has those positions, or else one on each axis.
Ints flat_positions(ModelFile& file, const SparseTensorProto& tensor) {
  const Ints indices = file.load(tensor.indices).values<int64_t>();
  const int64_t count = product(tensor.values.dims), elements = product(tensor.dims);
  const Ints sizes = tensor.indices.dims.size() == 1 ? Ints{elements} : tensor.dims;
  if (indices.size() != count * sizes.size())
    fail("tensor '{}': its indices do not match its values", tensor.values.name);
  Ints positions(count);
  auto index = indices.begin();
  for (int64_t& position : positions)
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size)
        fail("tensor '{}': index {} is out of range", tensor.values.name, *index);
      position = position * size + *index++;
    }
  return positions;
}

}  // namespace

std::optional<Array> densified(ModelFile& file, const SparseTensorProto& tensor) {
  constexpr int64_t least_values = 1024, most_elements_for_each = 1024;  // far sparser than a pruned network
  const Array values = file.load(tensor.values);
  if (product(tensor.dims) > std::max(values.size(), least_values) * most_elements_for_each)
    return std::nullopt;
  Array dense(values.dtype(), tensor.dims);
  const int64_t bytes = size_of(dense.dtype());
  for (int64_t i = 0; const int64_t position : flat_positions(file, tensor))
    std::ranges::copy(values.bytes().subspan(i++ * bytes, bytes), dense.writable_bytes() + position * bytes);
  return dense;
}

Tensor scattered(ModelFile& file, const SparseTensorProto& tensor) {
  const Array values = file.load(tensor.values);
  const Array positions = Array::of(DType::i64, {values.size()}, flat_positions(file, tensor));
  const Tensor blank = ops::zeros({product(tensor.dims)}, values.dtype());
  return ops::reshape(
      ops::put(blank, ops::constant(positions), ops::constant(values.reshaped({values.size()}))),
      to_shape(tensor.dims));
}

}  // namespace kiln::onnx
