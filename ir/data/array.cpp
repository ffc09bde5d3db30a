#include "kiln/ir/data/array.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <unordered_set>

#include "kiln/ir/data/half.h"
#include "kiln/ir/data/narrow.h"
#include "kiln/ir/op.h"
#include "kiln/support/tensor_bytes.h"

namespace kiln {
namespace {

/// Any byte but zero is true, as in NumPy.
struct Boolean {
  uint8_t byte;
};

template <class Body>
void with_stored_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::boolean: return body(Boolean{});
    case DType::i8: return body(int8_t{});
    case DType::i16: return body(int16_t{});
    case DType::i32: return body(int32_t{});
    case DType::i64: return body(int64_t{});
    case DType::u8: return body(uint8_t{});
    case DType::u16: return body(uint16_t{});
    case DType::u32: return body(uint32_t{});
    case DType::u64: return body(uint64_t{});
    case DType::f16: return body(Float16{});
    case DType::bf16: return body(BFloat16{});
    case DType::f32: return body(float{});
    case DType::f64: return body(double{});
    default: fail("the elements of a {} tensor are blocks, not numbers; dequantize it first", dtype);
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::same_as<From, Boolean>) {
    return static_cast<To>(value.byte != 0);
  } else if constexpr (requires { value.to_double(); }) {
    return convert<To>(value.to_double());
  } else if constexpr (std::same_as<To, Boolean>) {
    return {value != 0};
  } else if constexpr (requires { To::round(0.0); }) {
    return To::round(static_cast<double>(value));
  } else if constexpr (std::floating_point<From> && std::integral<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): i8 is a number
  }
}

int64_t byte_count(DType dtype, const Ints& shape) {
  const std::optional<int64_t> bytes = tensor_bytes(dtype, shape);
  if (bytes) return *bytes;
  fail("the shape {} {}", to_string(shape),
       std::ranges::min(shape) < 0 ? "has a negative size" : "does not fit in 64 bits");
}

}  // namespace

Array::Array(DType dtype, Ints shape) : dtype_(dtype), shape_(std::move(shape)) {
  const size_t count = byte_count(dtype, shape_);
  void* storage = std::calloc(std::max<size_t>(count, 1), 1);
  if (storage == nullptr) fail("out of memory for a tensor of type {}", type());
  owner_ = std::shared_ptr<void>(storage, std::free);
  bytes_ = {static_cast<std::byte*>(storage), count};
}

Array::Array(DType dtype, Ints shape, std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(bytes), owner_(std::move(owner)) {
  if (const int64_t needed = byte_count(dtype, shape_); needed != std::ssize(bytes))
    fail("{} needs {} bytes, got {}", type(), needed, bytes.size());
}

template <class T>
void Array::read(int64_t first, std::span<T> into) const {
  if (is_narrow(dtype_)) {
    std::ranges::transform(bytes_.subspan(first, into.size()), into.begin(), [&](std::byte code) {
      const double value = narrow_value(std::to_integer<uint8_t>(code), dtype_);
      return is_float(dtype_) ? convert<T>(value) : convert<T>(static_cast<int64_t>(value));
    });
    return;
  }
  with_stored_type(dtype_, [&]<class Stored>(Stored element) {
    const std::byte* next = bytes_.subspan(first * sizeof element, into.size() * sizeof element).data();
    for (T& value : into) {
      std::memcpy(&element, next, sizeof element);
      value = convert<T>(element);
      next += sizeof element;
    }
  });
}

template <class T>
void Array::write(int64_t first, std::span<const T> values) {
  if (is_narrow(dtype_)) {
    std::ranges::transform(values, writable_bytes() + first, [&](T value) {
      if constexpr (std::integral<T>)
        if (is_integer(dtype_)) return static_cast<std::byte>(value & ((1 << bits_of(dtype_)) - 1));
      return static_cast<std::byte>(narrow_code(static_cast<double>(value), dtype_));
    });
    return;
  }
  with_stored_type(dtype_, [&]<class Stored>(Stored element) {
    std::byte* next = writable_bytes() + first * sizeof element;
    for (const T value : values) {
      element = convert<Stored>(value);
      std::memcpy(next, &element, sizeof element);
      next += sizeof element;
    }
  });
}

template void Array::read(int64_t, std::span<double>) const;
template void Array::read(int64_t, std::span<int64_t>) const;
template void Array::read(int64_t, std::span<uint64_t>) const;
template void Array::write(int64_t, std::span<const double>);
template void Array::write(int64_t, std::span<const int64_t>);
template void Array::write(int64_t, std::span<const uint64_t>);

Array Array::copy() const {
  Array duplicate(dtype_, shape_);
  std::ranges::copy(bytes_, duplicate.writable_bytes());
  return duplicate;
}

bool Array::operator==(const Array& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ && std::ranges::equal(bytes_, other.bytes_);
}

Literal::Literal(Array array) {
  TensorType type = array.type();
  state_ = std::make_shared<State>(State{std::move(type), std::move(array), nullptr, 0});
}

Literal::Literal(TensorType type, std::function<Array()> recipe, int depth)
    : state_(std::make_shared<State>(State{std::move(type), {}, std::move(recipe), depth})) {}

Literal::Literal(TensorType type, std::function<Array()> recipe, const Op& op,
                 std::vector<Literal> operands) {
  State state{std::move(type),     {},       std::move(recipe), 1, std::make_shared<Op>(op),
              std::move(operands), op.hash()};
  for (const Literal& operand : state.operands) {
    state.depth = std::max(state.depth, operand.recipe_depth() + 1);
    state.hash = combine_hashes(state.hash, operand.hash());
  }
  state_ = std::make_shared<State>(std::move(state));
}

int64_t Literal::source_elements() const {
  int64_t total = 0;
  std::unordered_set<const State*> seen;
  for (std::vector pending{state_.get()}; !pending.empty();) {
    const State* state = pending.back();
    pending.pop_back();
    if (!seen.insert(state).second) continue;
    if (!state->op) total += state->source_elements.value_or(state->type.elements().constant());
    for (const Literal& operand : state->operands) pending.push_back(operand.state_.get());
  }
  return total;
}

Literal Literal::computed() const {
  Literal result;
  result.state_ =
      std::make_shared<State>(State{.type = type(), .array = array(), .source_elements = source_elements()});
  return result;
}

bool Literal::compares_by_value() const {
  return !state_->recipe && state_->array.bytes().size() <= 128 << 10;
}

bool Literal::operator==(const Literal& other) const {
  const State &a = *state_, &b = *other.state_;
  if (&a == &b) return true;
  if (a.op && b.op) return a.hash == b.hash && *a.op == *b.op && a.operands == b.operands;
  return compares_by_value() && other.compares_by_value() && a.array == b.array;
}

size_t Literal::hash() const {
  if (state_->op) return state_->hash;
  if (!compares_by_value()) return std::hash<const void*>{}(state_.get());
  const auto bytes = state_->array.bytes();
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace kiln
