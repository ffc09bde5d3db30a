#include "kiln/server/calls/tensor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

namespace kiln::server {

int64_t Tensor::element_count() const {
  if (shape.size() > most_axes) throw Refusal(fmt::format("a shape may have at most {} axes", most_axes));
  int64_t count = 1;
  for (const int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(count, size, &count))
      throw Refusal(fmt::format("the shape {} is impossible", shape));
  return count;
}

void Tensor::expect_elements(size_t count) const {
  if (std::cmp_not_equal(count, element_count()))
    throw Refusal(fmt::format("expected {} elements, got {}", element_count(), count));
}

void Tensor::assign(std::string_view bytes) {
  const size_t size = kiln_dtype_size(dtype);
  if (std::cmp_not_equal(bytes.size() / size, element_count()) || bytes.size() % size != 0)
    throw Refusal(fmt::format("expected {} elements, got {} bytes", element_count(), bytes.size()));
  if (dtype == KILN_BOOL && std::ranges::any_of(bytes, [](unsigned char flag) { return flag > 1; }))
    throw Refusal("a BOOL must be 0 or 1");
  data = bytes;
}

std::string datatype_of(kiln_dtype dtype) {
  constexpr std::array names{"BOOL",   "INT8",   "INT16", "INT32", "INT64", "UINT8", "UINT16",
                             "UINT32", "UINT64", "FP16",  "BF16",  "FP32",  "FP64"};
  return dtype < names.size() ? names[dtype] : kiln_dtype_name(dtype);
}

kiln_dtype dtype_named(std::string_view datatype) {
  for (int number = 0; kiln_dtype_size(static_cast<kiln_dtype>(number)) > 0; ++number)
    if (const auto dtype = static_cast<kiln_dtype>(number); datatype_of(dtype) == datatype) return dtype;
  throw Refusal(fmt::format("no model takes the datatype '{}'", datatype));
}

bool is_plain(kiln_dtype dtype) { return dtype <= KILN_F64 && dtype != KILN_F16 && dtype != KILN_BF16; }

}  // namespace kiln::server
