#include "kiln/capture/ops/checked_positions.h"

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/indexing.h"

namespace kiln::ops {

Tensor checked_positions(const Tensor& indices, Dim size, NegativeIndex negative) {
  // Only a gather checks indices. This one finds the same zero at every position, so it needs no table.
  const Tensor given = as_indices(indices);
  const Gather check{{given.shape(), Shape(given.rank()), 0}, 0, size, negative == NegativeIndex::from_end};
  return where(given < 0, given + size, given) + emit(check, {zeros({1}, DType::i64), given});
}

}  // namespace kiln::ops
