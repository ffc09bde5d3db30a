#include "kiln/ir/text/elements.h"

#include <array>
#include <cmath>

#include "kiln/support/parse_number.h"

namespace kiln::text {
namespace {

constexpr std::string_view base64_digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

template <class T>
T read_number(std::string_view spelling, DType dtype) {
  const auto value = parse_number<T>(spelling);
  if (!value) fail("{} is not a value of type {}", spelling, dtype);
  return *value;
}

template <class T>
T rounded(T value, DType dtype) {
  return Array::of<T>(dtype, {}, {value}).template values<T>().front();
}

/// The fewest digits that tell a value from its neighbours in `dtype`.
std::string spell_element(double value, DType dtype) {
  for (int digits = 1; digits <= 9 && std::isfinite(value) && dtype != DType::f64; ++digits)
    if (const double nearby = read_double(fmt::format("{:.{}g}", value, digits));
        rounded(nearby, dtype) == value)
      return spell(nearby);
  return spell(value);
}

template <std::integral T>
std::string spell_element(T value, DType dtype) {
  return dtype == DType::boolean ? fmt::format("{}", value != 0) : std::to_string(value);
}

}  // namespace

std::string spell(double value) { return fmt::format("{}", value); }

std::optional<std::string> spell_elements(const Array& array) {
  if (is_block(array.dtype())) return std::nullopt;
  std::string text;
  Array read_back(array.dtype(), array.shape());
  with_wide_type(array.dtype(), [&]<class T>(T) {
    for (int64_t position = 0; const T value : array.values<T>()) {
      const std::string spelling = spell_element(value, array.dtype());
      read_element(spelling, read_back, position++);
      text += (text.empty() ? "" : ", ") + spelling;
    }
  });
  return read_back == array ? std::optional('[' + text + ']') : std::nullopt;
}

double read_double(std::string_view spelling) { return read_number<double>(spelling, DType::f64); }

int64_t read_integer(std::string_view spelling) { return read_number<int64_t>(spelling, DType::i64); }

void read_element(std::string_view spelling, Array& into, int64_t position) {
  const DType dtype = into.dtype();
  if (dtype == DType::boolean) spelling = spelling == "true" ? "1" : spelling == "false" ? "0" : spelling;
  with_wide_type(dtype, [&]<class T>(T) {
    const T value = read_number<T>(spelling, dtype), stored = rounded(value, dtype);
    if (is_float(dtype) ? std::isinf(stored) && !std::isinf(value) : stored != value)
      fail("{} is not a value of type {}", spelling, dtype);
    into.write<T>(position, {&value, 1});
  });
}

void append_base64(std::span<const std::byte> bytes, std::string& text) {
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - first);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) group |= std::to_integer<uint32_t>(bytes[first + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? base64_digits[group >> (18 - 6 * i) & 63] : '=';
  }
}

Array read_base64(std::string_view text, DType dtype, const Ints& shape) {
  static constexpr auto digit_values = [] {
    std::array<int, 256> values{};
    values.fill(-1);
    for (int value = 0; value < 64; ++value) values[base64_digits[value]] = value;
    return values;
  }();
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  bytes->reserve(text.size() / 4 * 3);
  uint32_t pending = 0;
  int pending_bits = 0;
  for (const uint8_t digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    if (digit_values[digit] < 0) fail("the data is not base64");
    pending = pending << 6 | digit_values[digit];
    pending_bits += 6;
    if (pending_bits < 8) continue;
    pending_bits -= 8;
    bytes->push_back(static_cast<std::byte>(pending >> pending_bits));
  }
  return {dtype, shape, *bytes, bytes};
}

}  // namespace kiln::text
