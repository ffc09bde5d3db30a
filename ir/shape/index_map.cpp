#include "kiln/ir/shape/index_map.h"

#include <algorithm>
#include <cstring>

namespace kiln {
namespace {

IndexMap canonical(IndexMap map) {
  for (size_t axis = 0; axis < map.shape.size(); ++axis)
    if (map.shape[axis] == 1) map.strides[axis] = 0;
  return map;
}

/// Calls `row(offset, count, stride)` for each run of elements along the last axis.
template <class Row>
void for_each_row(const Strides& map, const Row& row) {
  if (product(map.shape) == 0) return;
  if (map.shape.empty()) return row(map.offset, 1, 0);
  const Ints outer = part(map.shape, 0, -1);
  Ints index(outer.size());
  do {
    int64_t offset = map.offset;
    for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * map.strides[axis];
    row(offset, map.shape.back(), map.strides.back());
  } while (next_index(index, outer));
}

void copy_row(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride, int64_t count,
              int64_t element_bytes) {
  const auto copy = [&](auto bytes) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + i * to_stride * bytes, from + i * from_stride * bytes, bytes);
  };
  if (to_stride == 1 && from_stride == 1)
    std::memcpy(to, from, count * element_bytes);
  else if (element_bytes == 4)  // most weights: worth a copy of known size
    copy(std::integral_constant<int64_t, 4>{});
  else
    copy(element_bytes);
}

}  // namespace

IndexMap IndexMap::dense(const Shape& shape) {
  IndexMap map{shape, Shape(shape.size()), 0};
  Dim stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    map.strides[axis] = stride;
    stride *= shape[axis];
  }
  return canonical(map);
}

IndexMap IndexMap::transposed(const Ints& permutation) const {
  return {pick(shape, permutation), pick(strides, permutation), offset};
}

IndexMap IndexMap::broadcast(const Shape& to) const {
  IndexMap map{to, strides, offset};
  // An axis that may or may not turn out to be 1 keeps its stride only when it is longer.
  for (size_t axis = 0; axis < to.size(); ++axis)
    if (shape[axis] != to[axis]) map.strides[axis] *= min(max(shape[axis] - 1, 0), 1);
  return canonical(map);
}

IndexMap IndexMap::sliced(const Shape& starts, const Ints& steps, const Shape& sizes) const {
  IndexMap map{sizes, strides, offset};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    map.offset += starts[axis] * strides[axis];
    map.strides[axis] *= steps[axis];
  }
  return canonical(map);
}

std::optional<IndexMap> IndexMap::reshaped(const Shape& to) const {
  if (product(shape) == 0) return dense(to);
  // Join the axes into the longest runs of evenly spaced elements, innermost first.
  struct Run {
    Dim size, stride;
  };
  std::vector<Run> runs;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!runs.empty() && strides[axis] == runs.back().size * runs.back().stride)
      runs.back().size *= shape[axis];
    else
      runs.push_back({shape[axis], strides[axis]});
  }
  // Each run must be exactly some of the new axes. The last needs no proof: the sizes are equal.
  IndexMap map{to, Shape(to.size()), offset};
  size_t run = 0;
  Dim covered = 1;
  for (size_t axis = to.size(); axis-- > 0 && !runs.empty();) {
    map.strides[axis] = runs[run].stride * covered;
    covered *= to[axis];
    if (covered == runs[run].size && run + 1 < runs.size()) {
      ++run;
      covered = 1;
    }
  }
  if (run + 1 < runs.size()) return std::nullopt;
  return canonical(map);
}

Strides Strides::of(const IndexMap& map, const SymbolValues& symbols) {
  return {evaluate(map.shape, symbols), evaluate(map.strides, symbols), map.offset.evaluate(symbols)};
}

Ints Strides::offsets() const {
  Ints all;
  for_each_row(*this, [&](int64_t first, int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count; ++i) all.push_back(first + i * stride);
  });
  return all;
}

void Strides::check_within(int64_t elements) const {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    fail("the shape {} has a negative size", to_string(shape));
  if (product(shape) == 0) return;
  Dim lowest = offset, highest = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    (strides[axis] < 0 ? lowest : highest) += Dim(shape[axis] - 1) * strides[axis];
  if (lowest.constant() < 0 || highest.constant() >= elements)
    fail("the view reaches elements {} to {} of a tensor that has {}", lowest, highest, elements);
}

Array read_strided(const Array& from, const Strides& map) {
  map.check_within(from.size());
  Array result(from.dtype(), map.shape);
  const int64_t bytes = size_of(from.dtype());
  std::byte* next = result.writable_bytes();
  for_each_row(map, [&](int64_t first, int64_t count, int64_t stride) {
    copy_row(next, 1, from.bytes().data() + first * bytes, stride, count, bytes);
    next += count * bytes;
  });
  return result;
}

void write_strided(Array& into, const Strides& map, const Array& values) {
  map.check_within(into.size());
  const int64_t bytes = size_of(into.dtype());
  const std::byte* next = values.bytes().data();
  for_each_row(map, [&](int64_t first, int64_t count, int64_t stride) {
    copy_row(into.writable_bytes() + first * bytes, stride, next, 1, count, bytes);
    next += count * bytes;
  });
}

bool next_index(Ints& index, const Ints& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace kiln
