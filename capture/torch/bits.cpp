#include "kiln/capture/torch/bits.h"

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"

namespace kiln::torch {
namespace {

// The least significant piece of a number comes first in memory.

Tensor cut_into(const Tensor& bits, DType piece) {
  const int64_t count = size_of(bits.dtype()) / size_of(piece);
  const Tensor shifts = ops::cast(ops::arange(count) * (8 * size_of(piece)), bits.dtype());
  return ops::flatten(ops::cast(ops::unsqueeze(bits, {-1}) >> shifts, piece), -2);
}

Tensor joined_into(const Tensor& bits, DType whole) {
  const int64_t count = size_of(whole) / size_of(bits.dtype());
  const Tensor pieces = ops::cast(ops::unflatten(bits, -1, {floor_div(bits.size(-1), count), count}), whole);
  Tensor result = ops::select(pieces, -1, 0);
  for (int64_t i = 1; i < count; ++i)
    result = result | (ops::select(pieces, -1, i) << (8 * size_of(bits.dtype()) * i));
  return result;
}

Tensor with_type(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return x.dtype() == DType::boolean || dtype == DType::boolean ? ops::cast(x, dtype)
                                                                : ops::bitcast(x, dtype);
}

}  // namespace

DType unsigned_type(int64_t bytes) {
  return bytes == 1 ? DType::u8 : bytes == 2 ? DType::u16 : bytes == 4 ? DType::u32 : DType::u64;
}

Tensor reinterpreted(const Tensor& x, DType dtype) {
  const int64_t from = size_of(x.dtype()), to = size_of(dtype);
  if (from == to) return with_type(x, dtype);
  const Tensor bits = with_type(x, unsigned_type(from));
  return with_type((to < from ? cut_into : joined_into)(bits, unsigned_type(to)), dtype);
}

}  // namespace kiln::torch
