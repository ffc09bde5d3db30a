#include "kiln/ir/shape/type.h"

#include <algorithm>
#include <numeric>

#include "kiln/ir/shape/polynomial.h"

namespace kiln {

Dim product(std::span<const Dim> dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies{});
}

int64_t product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, checked_multiply);
}

bool is_static(const Shape& shape) { return std::ranges::all_of(shape, &Dim::is_constant); }

Shape to_shape(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }

Ints evaluate(const Shape& shape, const SymbolValues& values) {
  Ints sizes;
  for (const Dim dim : shape) sizes.push_back(dim.evaluate(values));
  return sizes;
}

Ints first_axes(int64_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Ints inverse_permutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = i;
  return inverse;
}

bool contains(const Ints& list, int64_t value) { return std::ranges::find(list, value) != list.end(); }

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Dim dim : shape) text += (text.empty() ? "" : ",") + to_string(dim);
  return '[' + text + ']';
}

std::string brief(const Shape& shape) {
  std::string text;
  for (const Dim dim : shape) text += (text.empty() ? "" : ",") + brief(dim);
  return '[' + text + ']';
}

std::string to_string(const Ints& values) { return to_string(to_shape(values)); }

std::string to_string(const TensorType& type) {
  return std::string(to_string(type.dtype)) + to_string(type.shape);
}

}  // namespace kiln
