// What the formats share: a product as rows times a matrix, and rows as integers.
#pragma once

#include "kiln/ir/builder.h"
#include "kiln/ir/primitives/round_rows.h"
#include "kiln/target/targets.h"

namespace kiln {

/// Whether a format must leave a product alone: it is too shallow, or an operand is narrow already.
bool keeps_its_format(const Node& product);

/// A matmul, or a convolution without groups, as one row for each of its result's.
struct RowsAndMatrix {
  RowsAndMatrix(const Builder& build, const Node& product);

  Value* rows;       // f32
  int64_t rank = 1;  // the last axes of that, which make up a row
  Value* matrix;     // f32 [batch..., depth, columns]
};

/// The numbers are `(integers - zero) * step`. Those two are f32, and have one element for each row.
struct RoundedRows {
  Value *integers, *step;
  Value* zero;  // null for i16
};
RoundedRows round_rows(const Builder& build, Value* rows, const RoundRows& how, const Targets& targets);

/// The sums of `product` from the integers of its rows and its matrix, as f32.
Value* multiply_integers(const Builder& build, const Op& product, Value* rows, Value* matrix);

/// `fn(a, b)`, with `b` repeated to the shape of `a`.
inline Value* with_repeated(const Builder& build, Fn fn, Value* a, Value* b) {
  return build.add(fn, {a, build.broadcast(b, a->shape())});
}

}  // namespace kiln
