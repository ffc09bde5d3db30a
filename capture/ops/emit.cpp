#include "kiln/capture/ops/emit.h"

#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/sizes.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/interpret/size_arithmetic.h"

namespace kiln::ops {
namespace {

void require(Dim left, Check::Relation relation, Dim right, std::string_view reason) {
  Recording& recording = Recording::current();
  recording.graph().add_check({left, relation, right, std::string(reason), recording.source()});
}

/// Bool, integer or float, in that order.
int kind_of(DType dtype) { return is_float(dtype) ? 2 : static_cast<int>(is_integer(dtype)); }

DType promote(DType a, DType b) {
  if (a == DType::boolean) return b;
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  for (const DType candidate : {a, b, DType::i16, DType::i32, DType::i64, DType::f32})
    if (widens(a, candidate) && widens(b, candidate) && kind_of(candidate) == kind_of(a)) return candidate;
  refuse("no element type holds both {} and {}; cast one of them", a, b);
}

}  // namespace

Tensor emit(Op op, const Tensors& operands) {
  Recording& recording = Recording::current();
  Values values;
  for (const Tensor& operand : operands) values.push_back(recording.value_of(operand));
  return recording.tensor_of(recording.builder().add(std::move(op), std::move(values)));
}

Tensors emit_all(Op op, const Tensors& operands) {
  Recording& recording = Recording::current();
  Values values;
  for (const Tensor& operand : operands) values.push_back(recording.value_of(operand));
  Tensors results;
  for (Value* result : recording.graph().add(std::move(op), std::move(values), recording.source())->results())
    results.push_back(recording.tensor_of(result));
  return results;
}

void require_equal(Dim left, Dim right, std::string_view reason) {
  require(left, Check::Relation::equal, right, reason);
}

void require_at_most(Dim left, Dim right, std::string_view reason) {
  require(left, Check::Relation::at_most, right, reason);
}

void require_true(const Tensor& condition, std::string_view reason) {
  const Tensor scalar = reshape(cast(condition, DType::boolean), {});
  const std::optional<Dim> truth = known_truth(Recording::current().value_of(scalar));
  require_at_most(1, truth ? *truth : to_size(cast(scalar, DType::i64), 1), reason);
}

void require_rank(const Tensor& x, int64_t least, int64_t most, std::string_view what) {
  if (x.rank() >= least && x.rank() <= most) return;
  const std::string range = most == least ? "" : most == unbounded ? " or more" : fmt::format(" to {}", most);
  refuse_misfit("expected {} of rank {}{}, got {}", what, least, range, x.type());
}

int64_t axis_index(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) refuse_misfit("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints axis_indices(const Ints& axes, int64_t rank) {
  Ints indices;
  for (const int64_t axis : axes) {
    if (contains(indices, axis_index(axis, rank))) refuse("the axes {} repeat one", to_string(axes));
    indices.push_back(axis_index(axis, rank));
  }
  return indices;
}

Shape with_size(Shape shape, int64_t axis, Dim size) {
  shape[axis_index(axis, std::ssize(shape))] = size;
  return shape;
}

Shape with_axes(const Shape& shape, int64_t axis, const Shape& sizes) {
  return joined(joined(part(shape, 0, axis), sizes), part(shape, axis + 1));
}

Tensor along_axis(const Tensor& vector, int64_t axis, int64_t rank) {
  return reshape(vector, with_size(Shape(rank, 1), axis, vector.type().elements()));
}

Tensor as_indices(const Tensor& indices) {
  if (!is_integer(indices.dtype())) refuse("expected integer indices, got {}", indices.type());
  return cast(indices.dtype() == DType::u64 ? minimum(indices, INT64_MAX) : indices, DType::i64);
}

DType common_type(const std::vector<Operand>& operands) {
  DType strong = DType::boolean, weak = DType::boolean;
  for (const Operand& operand : operands) {
    DType& so_far = operand.is_weak() ? weak : strong;
    so_far = promote(so_far, operand.dtype());
  }
  return kind_of(weak) > kind_of(strong) ? weak : strong;
}

Tensor float_function(Fn fn, const Operand& x) {
  return emit(Elementwise{fn}, {x.as(float_type(x.dtype()))});
}

Tensor widened(const Operand& x) { return x.as(x.dtype() == DType::f64 ? DType::f64 : DType::f32); }

Tensor narrowed(const Tensor& result, const Tensor& x) { return cast(result, float_type(x.dtype())); }

std::optional<Shape> known_dims(const Tensor& x) {
  if (auto dims = kiln::known_dims(Recording::current().value_of(x))) return dims;
  const auto array = is_float(x.dtype()) ? std::nullopt : known_array(x);
  return array ? std::optional(to_shape(array->values<int64_t>())) : std::nullopt;
}

std::optional<Array> known_array(const Tensor& x) {
  return kiln::known_array(Recording::current().value_of(x));
}

}  // namespace kiln::ops
