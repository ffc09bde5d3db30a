#include "kiln/runtime/load/custom_ops.h"

#include <array>
#include <bit>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <span>

#include "kiln/exec_format/fields.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {
namespace {

size_t element_count(const kiln_tensor& tensor) {
  size_t count = 1;
  for (size_t axis = 0; axis < tensor.rank; ++axis) count *= tensor.shape[axis];
  return count;
}

template <class T>
T element(const kiln_tensor& tensor, size_t index) {
  return static_cast<const T*>(tensor.data)[index];
}

float from_half(uint16_t bits) {
  // Scaling moves the exponent from one bias to the other, for subnormals too.
  const uint32_t sign = (bits & 0x8000U) << 16, rest = (bits & 0x7fffU) << 13;
  const bool is_finite = (bits & 0x7c00U) != 0x7c00U;
  return is_finite ? std::bit_cast<float>(sign | rest) * 0x1p112F
                   : std::bit_cast<float>(sign | rest | 0x7f800000U);
}

double float_element(const kiln_tensor& tensor, size_t index) {
  switch (tensor.dtype) {
    case KILN_F16: return from_half(element<uint16_t>(tensor, index));
    case KILN_BF16: return std::bit_cast<float>(uint32_t{element<uint16_t>(tensor, index)} << 16);
    case KILN_F32: return element<float>(tensor, index);
    default: return element<double>(tensor, index);
  }
}

void print_element(const kiln_tensor& tensor, size_t index) {
  const auto print = [](int64_t number) { std::fprintf(stderr, "%" PRId64, number); };
  switch (tensor.dtype) {
    case KILN_BOOL: std::fputs(element<uint8_t>(tensor, index) ? "true" : "false", stderr); break;
    case KILN_I8: return print(element<int8_t>(tensor, index));
    case KILN_I16: return print(element<int16_t>(tensor, index));
    case KILN_I32: return print(element<int32_t>(tensor, index));
    case KILN_I64: return print(element<int64_t>(tensor, index));
    case KILN_U8: return print(element<uint8_t>(tensor, index));
    case KILN_U16: return print(element<uint16_t>(tensor, index));
    case KILN_U32: return print(element<uint32_t>(tensor, index));
    case KILN_U64: std::fprintf(stderr, "%" PRIu64, element<uint64_t>(tensor, index)); break;
    default:
      if (tensor.dtype > KILN_F64)
        std::fputs("?", stderr);
      else
        std::fprintf(stderr, "%g", float_element(tensor, index));
  }
}

/// One line for each input, without the middle of a long one.
const char* print_tensor(const kiln_custom_call* call, void* /*user_data*/) {
  constexpr size_t most_elements = 32;
  flockfile(stderr);
  for (const kiln_tensor& tensor : std::span(call->inputs, call->input_count)) {
    std::fprintf(stderr, "%s: %s[", *call->text ? call->text : call->source, kiln_dtype_name(tensor.dtype));
    for (size_t axis = 0; axis < tensor.rank; ++axis)
      std::fprintf(stderr, "%s%" PRId64, axis == 0 ? "" : ", ", tensor.shape[axis]);
    std::fputs("] [", stderr);
    const size_t count = element_count(tensor);
    for (size_t i = 0; i < count; ++i) {
      const bool skips = i == most_elements / 2 && count > most_elements;
      if (i > 0) std::fputs(skips ? ", ..., " : ", ", stderr);
      if (skips) i = count - most_elements / 2;
      print_element(tensor, i);
    }
    std::fputs("]\n", stderr);
  }
  funlockfile(stderr);
  return nullptr;
}

const char* check_numerics(const kiln_custom_call* call, void* /*user_data*/) {
  thread_local std::array<char, 64> problem;
  for (const kiln_tensor& tensor : std::span(call->inputs, call->input_count)) {
    const size_t count = is_float(static_cast<DType>(tensor.dtype)) ? element_count(tensor) : 0;
    for (size_t i = 0; i < count; ++i) {
      const double value = float_element(tensor, i);
      if (std::isfinite(value)) continue;
      std::snprintf(problem.data(), problem.size(), "element %zu is %s", i,
                    std::isnan(value) ? "NaN" : "infinite");
      return problem.data();
    }
  }
  return nullptr;
}

}  // namespace

std::vector<CustomOp> bind_custom_ops(const fb::Executable& executable, const std::string& file_name,
                                      const std::vector<CustomOp>& registered) {
  std::vector<CustomOp> bound;
  std::string missing;
  for (const flatbuffers::String* name : exec_format::or_empty(executable.functions())) {
    CustomOp& op = bound.emplace_back(CustomOp{name->str()});
    if (op.name == "kiln.print_tensor") op.function = print_tensor;
    if (op.name == "kiln.check_numerics") op.function = check_numerics;
    for (const CustomOp& candidate : registered)
      if (candidate.name == op.name) op = candidate;
    if (!op.function) missing += concat({missing.empty() ? "'" : ", '", op.name, "'"});
  }
  if (!missing.empty())
    throw Failure(KILN_MISSING_CUSTOM_OP, {file_name, ": these custom ops are not registered: ", missing});
  return bound;
}

}  // namespace kiln::loader
