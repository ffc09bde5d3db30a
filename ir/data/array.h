#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "kiln/ir/shape/type.h"

namespace kiln {

class Op;

/// A tensor's actual elements. Copies share them. They may be a view of a mapped file, and unaligned.
class Array {
 public:
  Array() = default;
  /// New, zeroed elements.
  Array(DType dtype, Ints shape);
  /// A view of `bytes`, which `owner` keeps alive.
  Array(DType dtype, Ints shape, std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

  /// `T` is double, int64_t or uint64_t here and below. Values convert as `cast` does.
  template <class T>
  static Array of(DType dtype, Ints shape, const std::vector<T>& values) {
    Array array(dtype, std::move(shape));
    if (std::ssize(values) != array.size())
      fail("{} needs {} values, got {}", array.type(), array.size(), values.size());
    array.write<T>(0, values);
    return array;
  }

  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  TensorType type() const { return {dtype_, to_shape(shape_)}; }
  int64_t size() const { return std::ssize(bytes_) / size_of(dtype_); }
  std::span<const std::byte> bytes() const { return bytes_; }
  Array reshaped(Ints shape) const { return {dtype_, std::move(shape), bytes_, owner_}; }

  template <class T>
  void read(int64_t first, std::span<T> into) const;
  template <class T>
  std::vector<T> values() const {
    std::vector<T> all(size());
    read<T>(0, all);
    return all;
  }

  /// For filling a new array, before it is shared.
  template <class T>
  void write(int64_t first, std::span<const T> values);
  std::byte* writable_bytes() { return const_cast<std::byte*>(bytes_.data()); }
  Array copy() const;

  /// The same type and the same bits.
  bool operator==(const Array& other) const;

 private:
  DType dtype_ = DType::f32;
  Ints shape_{0};
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

/// Calls `body` with a zero of the widest type of `dtype`'s kind: double, int64_t or uint64_t.
template <class Body>
auto with_wide_type(DType dtype, const Body& body) {
  if (is_float(dtype)) return body(double{});
  return is_signed_integer(dtype) ? body(int64_t{}) : body(uint64_t{});
}

/// A constant's value: an array, or a recipe for one. A recipe runs each time that it is asked for,
/// so folded weights take memory only while they are being written.
class Literal {
 public:
  Literal() : Literal(Array()) {}
  Literal(Array array);
  /// `depth` is the length of the longest chain of recipes that ends in this one.
  Literal(TensorType type, std::function<Array()> recipe, int depth);
  /// A recipe that applies `op` to `operands`, and so equals any other that does.
  Literal(TensorType type, std::function<Array()> recipe, const Op& op, std::vector<Literal> operands);

  const TensorType& type() const { return state_->type; }
  Array array() const { return state_->recipe ? state_->recipe() : state_->array; }
  int recipe_depth() const { return state_->depth; }
  /// What a recipe applies to `operands`; null for any other literal.
  const Op* op() const { return state_->op.get(); }
  const std::vector<Literal>& operands() const { return state_->operands; }
  /// How many elements the arrays hold that it is computed from, with each array counted once.
  int64_t source_elements() const;
  /// The same value as an array, which remembers that count.
  Literal computed() const;

  /// Small arrays compare by value, recipes of an op by what they are made of, and all else by identity.
  bool operator==(const Literal& other) const;
  size_t hash() const;

 private:
  struct State {
    TensorType type;
    Array array;
    std::function<Array()> recipe;
    int depth = 0;
    std::shared_ptr<const Op> op;
    std::vector<Literal> operands;
    size_t hash = 0;                         // of those two
    std::optional<int64_t> source_elements;  // if it was a recipe once
  };
  bool compares_by_value() const;

  std::shared_ptr<const State> state_;
};

}  // namespace kiln

template <>
struct std::hash<kiln::Literal> {
  size_t operator()(const kiln::Literal& literal) const { return literal.hash(); }
};
