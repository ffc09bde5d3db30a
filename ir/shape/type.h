#pragma once

#include <span>

#include "kiln/ir/shape/dim.h"
#include "kiln/support/dtype.h"

namespace kiln {

using Shape = std::vector<Dim>;
using Ints = std::vector<int64_t>;

Dim product(std::span<const Dim> dims);
int64_t product(std::span<const int64_t> sizes);
bool is_static(const Shape& shape);
Shape to_shape(const Ints& sizes);
/// An error if a dimension is symbolic and has no value.
Ints evaluate(const Shape& shape, const SymbolValues& values = {});

/// 0, 1, ..., count - 1.
Ints first_axes(int64_t count);
Ints inverse_permutation(const Ints& permutation);
bool contains(const Ints& list, int64_t value);

/// `result[i] = items[positions[i]]`.
template <class T>
std::vector<T> pick(const std::vector<T>& items, const Ints& positions) {
  std::vector<T> picked;
  picked.reserve(positions.size());
  for (const int64_t position : positions) picked.push_back(items[position]);
  return picked;
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// `items[begin:end]`; a negative position counts from the end.
template <class T>
std::vector<T> part(const std::vector<T>& items, int64_t begin, int64_t end = unbounded) {
  const auto at = [&](int64_t i) {
    return i < 0 ? items.end() + i : items.begin() + std::min(i, std::ssize(items));
  };
  return {at(begin), at(end)};
}

/// A dense, row-major tensor.
struct TensorType {
  DType dtype = DType::f32;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
  Dim elements() const { return product(shape); }
  Dim bytes() const { return elements() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

std::string to_string(const Shape& shape);      // [batch,3]
std::string to_string(const Ints& values);      // [1,3]
std::string to_string(const TensorType& type);  // f32[batch,3]
std::string brief(const Shape& shape);          // [batch,?]

}  // namespace kiln

template <>
struct fmt::formatter<kiln::DType> : kiln::FormatByToString {};
template <>
struct fmt::formatter<kiln::TensorType> : kiln::FormatByToString {};
