#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/runtime.hpp"
#include "kiln/server/base/refusal.h"

namespace kiln::server {

/// Refused sooner, so that a message cannot make its reader allocate many times its own size.
inline constexpr size_t most_axes = 64, most_tensors = 1 << 14;

struct Tensor {
  runtime::TensorView view() const { return {dtype, shape, data.data()}; }
  /// Throws a Refusal if the shape is impossible.
  int64_t element_count() const;
  /// Throws a Refusal unless the shape has so many elements.
  void expect_elements(size_t count) const;
  /// Takes the elements as they lie in memory. Throws a Refusal if they do not suit the type and the shape.
  void assign(std::string_view bytes);

  std::string name;
  kiln_dtype dtype = KILN_F32;
  std::vector<int64_t> shape;
  std::string data;
};

/// "FP32", "INT64" and so on. A type that the protocol lacks has Kiln's name.
std::string datatype_of(kiln_dtype dtype);
kiln_dtype dtype_named(std::string_view datatype);

/// Whether both protocols can spell its elements as numbers. Others travel only as bytes.
bool is_plain(kiln_dtype dtype);

/// Calls `visit` with a zero of the element's C++ type, which must be plain.
template <class Visit>
auto with_element_type(kiln_dtype dtype, const Visit& visit) {
  switch (dtype) {
    case KILN_BOOL: return visit(bool{});
    case KILN_I8: return visit(int8_t{});
    case KILN_I16: return visit(int16_t{});
    case KILN_I32: return visit(int32_t{});
    case KILN_I64: return visit(int64_t{});
    case KILN_U8: return visit(uint8_t{});
    case KILN_U16: return visit(uint16_t{});
    case KILN_U32: return visit(uint32_t{});
    case KILN_U64: return visit(uint64_t{});
    case KILN_F32: return visit(float{});
    case KILN_F64: return visit(double{});
    default: throw Refusal(datatype_of(dtype) + " can only be sent as binary data");
  }
}

template <class T>
void append_element(std::string& data, T element) {
  data.append(reinterpret_cast<const char*>(&element), sizeof element);
}

}  // namespace kiln::server
