#include "tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "non_finite.h"
#include "refusal.h"

namespace server {
namespace {

/// Calls `visit` with a zero of the element's C++ type.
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
    default: throw Refusal(datatype_of(dtype) + " has no form in JSON; use binary data");
  }
}

template <class T>
bool holds(const json& value) {
  if constexpr (std::is_same_v<T, bool>)
    return value.is_boolean();
  else if constexpr (std::is_floating_point_v<T>)
    return value.is_number() && std::isfinite(value.get<T>());
  else if (value.is_number_unsigned())
    return std::in_range<T>(value.get<uint64_t>());
  else
    return value.is_number_integer() && std::in_range<T>(value.get<int64_t>());
}

template <class T>
T element_from(const json& value) {
  if (holds<T>(value)) return value.get<T>();
  const auto special =
      value.is_string() ? non_finite_value(value.get_ref<const std::string&>()) : std::nullopt;
  if constexpr (std::is_floating_point_v<T>)
    if (special) return static_cast<T>(*special);
  throw Refusal("expected a value of " + datatype_of(kiln::runtime::dtype_of<T>()) + ", got " +
                (special             ? value.get<std::string>()
                 : value.is_number() ? value.dump()
                                     : value.type_name()));
}

template <class T>
void append(const json& value, std::vector<std::byte>& bytes) {
  const T element = element_from<T>(value);
  const auto view = std::as_bytes(std::span(&element, 1));
  bytes.insert(bytes.end(), view.begin(), view.end());
}

template <class T>
void append_nested(const json& value, std::span<const int64_t> shape, std::vector<std::byte>& bytes) {
  if (shape.empty()) return append<T>(value, bytes);
  if (!value.is_array() || std::cmp_not_equal(value.size(), shape.front()))
    throw Refusal("its data is not nested as its shape is");
  for (const json& item : value) append_nested<T>(item, shape.subspan(1), bytes);
}

/// The library has written `null` for each element that is not finite.
template <class Float>
std::string with_non_finite(std::string_view list, std::span<const Float> elements) {
  constexpr std::string_view null = "null";
  std::string text;
  for (const Float element : elements) {
    if (std::isfinite(element)) continue;
    const size_t at = list.find(null);
    text.append(list.substr(0, at)).append(non_finite_word(element));
    list.remove_prefix(at + null.size());
  }
  text.append(list);
  return text;
}

int64_t element_count(const std::vector<int64_t>& shape) {
  int64_t count = 1;
  for (const int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(count, size, &count))
      throw Refusal("the shape " + json(shape).dump() + " is impossible");
  return count;
}

}  // namespace

std::string datatype_of(kiln_dtype dtype) {
  constexpr std::array names{"BOOL",   "INT8",   "INT16", "INT32", "INT64", "UINT8", "UINT16",
                             "UINT32", "UINT64", "FP16",  "BF16",  "FP32",  "FP64"};
  return dtype < names.size() ? names[dtype] : kiln_dtype_name(dtype);
}

std::vector<std::byte> elements_from_json(const json& data, kiln_dtype dtype,
                                          const std::vector<int64_t>& shape) {
  const int64_t count = element_count(shape);
  if (!data.is_array()) throw Refusal("expected a list as its data");
  const bool is_flat = data.empty() || !data.front().is_array();
  if (is_flat && std::cmp_not_equal(data.size(), count))
    throw Refusal("expected " + std::to_string(count) + " elements, got " + std::to_string(data.size()));
  std::vector<std::byte> bytes;
  with_element_type(dtype,
                    [&]<class T>(T) { append_nested<T>(data, is_flat ? std::vector{count} : shape, bytes); });
  return bytes;
}

std::vector<std::byte> elements_from_bytes(std::string_view data, kiln_dtype dtype,
                                           const std::vector<int64_t>& shape) {
  const int64_t count = element_count(shape);
  const size_t size = kiln_dtype_size(dtype);
  if (data.size() % size != 0 || std::cmp_not_equal(data.size() / size, count))
    throw Refusal("expected " + std::to_string(count) + " elements, got " + std::to_string(data.size()) +
                  " bytes");
  if (dtype == KILN_BOOL && std::ranges::any_of(data, [](unsigned char flag) { return flag > 1; }))
    throw Refusal("a BOOL must be 0 or 1");
  const auto view = std::as_bytes(std::span(data));
  return {view.begin(), view.end()};
}

void expect_form_in_json(kiln_dtype dtype) {
  with_element_type(dtype, [](auto) {});
}

std::string elements_to_text(const kiln::runtime::TensorView& tensor) {
  return with_element_type(tensor.dtype, [&]<class T>(T) {
    const std::span<const T> elements = tensor.as<T>();
    std::string list = json(json::array_t(elements.begin(), elements.end())).dump();
    if constexpr (std::is_floating_point_v<T>) list = with_non_finite(list, elements);
    return list;
  });
}

}  // namespace server
