#pragma once

#include <source_location>

#include "kiln/ir/data/array.h"

namespace kiln {

class Graph;
class Operand;
class Value;

/// A value of the program being captured. It has a type but no elements, and is cheap to copy.
class Tensor {
 public:
  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }
  /// A negative axis counts from the end, here and in every op.
  Dim size(int64_t axis) const;

  // These mean what they do in NumPy: `/` gives floats, and `%` has the divisor's sign.
  friend Tensor operator-(const Operand& x);
  friend Tensor operator~(const Operand& x);
  friend Tensor operator+(const Operand& a, const Operand& b);
  friend Tensor operator-(const Operand& a, const Operand& b);
  friend Tensor operator*(const Operand& a, const Operand& b);
  friend Tensor operator/(const Operand& a, const Operand& b);
  friend Tensor operator%(const Operand& a, const Operand& b);
  friend Tensor operator&(const Operand& a, const Operand& b);
  friend Tensor operator|(const Operand& a, const Operand& b);
  friend Tensor operator^(const Operand& a, const Operand& b);
  friend Tensor operator<<(const Operand& a, const Operand& b);
  friend Tensor operator>>(const Operand& a, const Operand& b);
  friend Tensor operator==(const Operand& a, const Operand& b);
  friend Tensor operator!=(const Operand& a, const Operand& b);
  friend Tensor operator<(const Operand& a, const Operand& b);
  friend Tensor operator<=(const Operand& a, const Operand& b);
  friend Tensor operator>(const Operand& a, const Operand& b);
  friend Tensor operator>=(const Operand& a, const Operand& b);

 private:
  friend class Recording;
  Tensor(std::shared_ptr<const Graph> graph, Value* value) : graph_(std::move(graph)), value_(value) {}

  std::shared_ptr<const Graph> graph_;
  Value* value_;
};

using Tensors = std::vector<Tensor>;
using OptionalTensor = std::optional<Tensor>;

/// Making one tells the capture which line is calling, for errors and for the nodes' source. It is
/// the last, defaulted parameter of each function that takes no Operand.
struct CallSite {
  CallSite(std::source_location where = std::source_location::current());
};

/// A tensor argument, which notes the call site as it is passed. It may also be a number or a Dim.
/// Those are weakly typed: they take the element type of the tensor that they meet if it is of
/// their kind or a wider one (bool, integer, float), and are bool, i64 or f32 otherwise.
class Operand : public Tensor {
  using Location = std::source_location;

 public:
  Operand(Tensor tensor, Location where = Location::current());
  Operand(Dim size, Location where = Location::current());
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number number, Location where = Location::current()) : Operand(exactly(number), where) {}

  bool is_weak() const { return is_weak_; }
  /// Converted to `dtype`; an error for a number that it cannot hold.
  Tensor as(DType dtype) const;

 private:
  Operand(Array number, Location where);

  template <class Number>
  static Array exactly(Number number) {
    if constexpr (std::floating_point<Number>)
      return Array::of<double>(DType::f64, {}, {static_cast<double>(number)});
    else if constexpr (std::same_as<Number, bool>)
      return Array::of<uint64_t>(DType::boolean, {}, {number});
    else if constexpr (std::signed_integral<Number>)
      return Array::of<int64_t>(DType::i64, {}, {number});
    else
      return Array::of<uint64_t>(number > uint64_t{INT64_MAX} ? DType::u64 : DType::i64, {}, {number});
  }

  std::optional<Array> number_;
  bool is_weak_ = false;
};

}  // namespace kiln
