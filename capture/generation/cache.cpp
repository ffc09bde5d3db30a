#include "kiln/capture/generation/cache.h"

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/data/blocks.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/round_blocks.h"

namespace kiln::generation {
namespace {

using namespace ops;

Literal no_rows_yet(const std::string& name, DType dtype, const Shape& numbers) {
  if (!is_static(numbers)) fail("the cache '{}' has a free size other than its length", name);
  Ints shape = evaluate(numbers);
  if (is_block(dtype) && !fits_blocks(numbers, dtype))
    fail("a cache in {} needs rows that are multiples of {}, and those of '{}' have {}", dtype,
         block_format(dtype).numbers, name, shape.back());
  if (is_block(dtype)) shape.back() /= block_format(dtype).numbers;
  return {{dtype, to_shape(shape)}, [=] { return Array(dtype, shape); }, 1};
}

}  // namespace

Cache::Cache(Capture& capture, const std::string& name, Kind kind, const TensorType& seen, DType stored,
             int64_t slots, int64_t rows)
    : kind_(kind),
      seen_(seen),
      stored_(stored),
      rows_(rows),
      heads_(kind == Kind::recurrent ? 1 : product(part(seen.shape, 0, -2))),
      width_(kind == Kind::recurrent ? seen.elements() : seen.shape.back()),
      variable_(capture.variable(name, no_rows_yet(name, stored, {heads_, Dim(slots) * rows, width_}))) {}

Tensor Cache::read(Dim slot, Dim count) const {
  const Tensor stored = narrow(variable_.read(), 1, slot * rows_, count);
  const Tensor numbers = cast(is_block(stored_) ? dequantize_blocks(stored) : stored, seen_.dtype);
  return reshape(numbers, kind_ == Kind::recurrent ? seen_.shape : with_size(seen_.shape, -2, count));
}

void Cache::write(Dim slot, Dim start, const Tensor& rows) const {
  const Dim count = kind_ == Kind::recurrent ? 1 : rows.size(-2);
  const Tensor stored = is_block(stored_)
                            ? emit(RoundBlocks{}, {reshape(cast(rows, DType::f32), {heads_ * count, width_})})
                            : cast(rows, stored_);
  put(slot, start, reshape(stored, {heads_, count, is_block(stored_) ? stored.size(-1) : width_}));
}

void Cache::copy(Dim from, Dim to, Dim start, Dim count) const {
  put(to, start, narrow(variable_.read(), 1, from * rows_ + start, count));
}

void Cache::put(Dim slot, Dim start, const Tensor& stored) const {
  const Tensor all = variable_.read();
  variable_.write(
      emit(Update{block_of(all.shape(), {0, slot * rows_ + start, 0}, stored.shape())}, {all, stored}));
}

}  // namespace kiln::generation
