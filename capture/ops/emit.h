// What op functions are written with.
#pragma once

#include "kiln/capture/recording.h"

namespace kiln::ops {

/// Adds a primitive to the current capture, or what it folds to.
Tensor emit(Op op, const Tensors& operands = {});
/// Adds a primitive that has any number of results.
Tensors emit_all(Op op, const Tensors& operands);

/// Throws an Error that starts with the current source.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  fail("{}: {}", Recording::current().source(), fmt::format(message, std::forward<Args>(args)...));
}

/// The same for operands that no framework would take.
template <class... Args>
[[noreturn]] void refuse_misfit(fmt::format_string<Args...> message, Args&&... args) {
  misfit("{}: {}", Recording::current().source(), fmt::format(message, std::forward<Args>(args)...));
}

/// These fail at once where the relation cannot hold, and leave a check where it is unknown.
void require_equal(Dim left, Dim right, std::string_view reason);
void require_at_most(Dim left, Dim right, std::string_view reason);
void require_true(const Tensor& condition, std::string_view reason);
void require_rank(const Tensor& x, int64_t least, int64_t most, std::string_view what);

/// No axis is this long, and sums of smaller numbers do not overflow.
inline constexpr int64_t beyond_any_axis = int64_t{1} << 60;

/// `axis` as a number in [0, rank).
int64_t axis_index(int64_t axis, int64_t rank);
/// The same for several axes, which must differ. Their order stays.
Ints axis_indices(const Ints& axes, int64_t rank);

/// `shape` with another size on one axis.
Shape with_size(Shape shape, int64_t axis, Dim size);
/// `shape` with any number of axes in the place of one.
Shape with_axes(const Shape& shape, int64_t axis, const Shape& sizes);
/// A vector reshaped so that it broadcasts along `axis` of a tensor of `rank`.
Tensor along_axis(const Tensor& vector, int64_t axis, int64_t rank);

/// Integers as i64. One that is too large for that stays out of every range, rather than turning negative.
Tensor as_indices(const Tensor& indices);

/// The element type in which operands meet.
DType common_type(const std::vector<Operand>& operands);
/// `dtype` if it is a float, else f32.
inline DType float_type(DType dtype) { return is_float(dtype) ? dtype : DType::f32; }
/// The element type of a sum or product: bools and integers widen to 64 bits.
inline DType total_type(DType dtype) { return is_float(dtype) || dtype == DType::u64 ? dtype : DType::i64; }
/// Applies a function of floats, to integers too.
Tensor float_function(Fn fn, const Operand& x);
/// As f32 or f64: an op of several steps works in these, so that half types are rounded only once.
Tensor widened(const Operand& x);
/// A result computed from `widened(x)`, in the float type that belongs to `x`.
Tensor narrowed(const Tensor& result, const Tensor& x);
/// `y`, a function of `x`, with this derivative. Differentiating the steps that keep a function accurate
/// would give NaN in a branch that is not taken, and 0 where `abs` has its corner.
Tensor with_slope(const Tensor& y, const Tensor& x, const std::function<Tensor()>& slope);

/// Rows of f32 as a product with weights in this block format rounds them. Only such a product may use them.
Tensor rounded_for(const Tensor& x, DType format);

/// A tensor's elements, where they follow from constants and dimensions.
std::optional<Shape> known_dims(const Tensor& x);
std::optional<Array> known_array(const Tensor& x);

}  // namespace kiln::ops
