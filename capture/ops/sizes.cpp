#include "kiln/capture/ops/sizes.h"

#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/ir/primitives/sizes.h"

namespace kiln::ops {
namespace {

Dim define(const Tensor& value, int64_t least, Dim limit, std::string_view noun) {
  if (!is_integer(value.dtype()) || provably_different(value.type().elements(), 1))
    refuse("expected one integer as the {}, got {}", noun, value.type());
  const Tensor scalar = reshape(as_indices(value), {});
  const std::string meaning = fmt::format("the {}", noun);
  if (const auto known = known_dims(scalar)) {
    require_at_most(least, known->front(), meaning + " is too small");
    require_at_most(known->front(), limit, meaning + " is too large");
    return known->front();
  }
  Recording& recording = Recording::current();
  const Dim size = recording.new_symbol(noun, {least, limit.bounds().max});
  recording.graph().add(DefineSize{size, limit, meaning}, {recording.value_of(scalar)}, recording.source());
  return size;
}

}  // namespace

Dim to_size(const Operand& value, Dim limit) { return define(value, 0, limit, "size"); }

Dim to_dim(const Operand& value) {
  if (const auto known = known_dims(value); known && known->size() == 1) return known->front();
  // Exporters write "to the end" as the largest integer.
  const Tensor within =
      is_integer(value.dtype()) ? clip(as_indices(value), -beyond_any_axis, beyond_any_axis) : Tensor(value);
  return define(within, -beyond_any_axis, beyond_any_axis, "number");
}

Tensor take_prefix(const Operand& x, const Operand& count, int64_t axis) {
  return narrow(x, axis, 0, define(count, 0, x.size(axis), "count"));
}

Tensor dynamic_update(const Operand& x, const Operand& values, int64_t axis, const Operand& start) {
  require_rank(values, x.rank(), x.rank(), "values");
  return slice_scatter(x, values, axis, define(start, 0, x.size(axis) - values.size(axis), "start"));
}

}  // namespace kiln::ops
