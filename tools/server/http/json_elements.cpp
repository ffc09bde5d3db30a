#include "kiln/server/http/json_elements.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>
#include <utility>

namespace kiln::server {
namespace {

bool is_space(char letter) { return letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t'; }
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Like Triton, this also takes Inf, -Inf and -NaN. A client with a strict library may send them as strings.
std::optional<double> non_finite_value(std::string_view word) {
  if (word.size() > 2 && word.front() == '"' && word.back() == '"') word = word.substr(1, word.size() - 2);
  const bool is_negative = word.starts_with('-');
  if (is_negative) word.remove_prefix(1);
  if (word == "NaN") return NAN;
  if (word == "Infinity" || word == "Inf") return is_negative ? -INFINITY : INFINITY;
  return std::nullopt;
}

/// Reads the number at the start of `text`, and gives its length, or 0 if there is no `T`.
template <class T>
size_t read_number(std::string_view text, T& element) {
  const size_t first_digit = text.starts_with('-');
  if (first_digit >= text.size() || !is_digit(text[first_digit])) return 0;
  // A float is rounded from the double that the client has written, as the client itself would round it.
  std::conditional_t<std::is_floating_point_v<T>, double, T> value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if constexpr (std::is_floating_point_v<T>) {
    if (error != std::errc{})
      value =
          std::strtod(std::string(text.substr(0, end - text.data())).c_str(), nullptr);  // It may be tiny.
    element = static_cast<T>(value);
    return std::isfinite(element) ? end - text.data() : 0;
  } else {
    element = value;
    return error == std::errc{} ? end - text.data() : 0;
  }
}

class ListReader {
 public:
  explicit ListReader(std::string_view text) : rest_(text) {}

  bool is_nested() const { return ListReader(rest_.substr(1)).take('['); }

  /// Calls `read_item` for each, and gives their number.
  template <class Read>
  size_t read_list(const Read& read_item) {
    if (!take('[')) refuse_nesting();
    if (take(']')) return 0;
    size_t count = 0;
    do {
      read_item();
      ++count;
    } while (take(','));
    if (!take(']')) throw Refusal("expected a comma between its elements");
    return count;
  }

  template <class T>
  void read_nested(std::span<const int64_t> shape, std::string& data) {
    if (shape.empty()) return append_element(data, read_element<T>());
    if (std::cmp_not_equal(read_list([&] { read_nested<T>(shape.subspan(1), data); }), shape.front()))
      refuse_nesting();
  }

  template <class T>
  T read_element() {
    skip_spaces();
    if constexpr (!std::is_same_v<T, bool>) {
      T element{};
      if (const size_t length = read_number(rest_, element); length > 0 && ends_word(length)) {
        rest_.remove_prefix(length);
        return element;
      }
    }
    return read_word<T>();
  }

 private:
  template <class T>
  T read_word() {
    if (rest_.starts_with('[')) refuse_nesting();
    size_t length = 0;
    while (!ends_word(length)) ++length;
    const std::string_view word = rest_.substr(0, length);
    rest_.remove_prefix(length);
    if constexpr (std::is_same_v<T, bool>) {
      if (word == "true" || word == "false") return word == "true";
    } else if constexpr (std::is_floating_point_v<T>) {
      if (const auto value = non_finite_value(word)) return static_cast<T>(*value);
    }
    constexpr size_t longest_quote = 40;
    const std::string_view got = word.empty()            ? "nothing"
                                 : word.starts_with('"') ? "string"
                                                         : word.substr(0, longest_quote);
    throw Refusal("expected a value of " + datatype_of(runtime::dtype_of<T>()) + ", got " + std::string(got));
  }

  bool ends_word(size_t at) const {
    return at == rest_.size() || rest_[at] == ',' || rest_[at] == ']' || is_space(rest_[at]);
  }

  void skip_spaces() {
    while (!rest_.empty() && is_space(rest_.front())) rest_.remove_prefix(1);
  }

  bool take(char mark) {
    skip_spaces();
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  [[noreturn]] static void refuse_nesting() { throw Refusal("its data is not nested as its shape is"); }

  std::string_view rest_;
};

/// Where the string that starts at `at` ends, just after its quote.
size_t end_of_string(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\';
  return std::min(at + 1, text.size());
}

size_t end_of_list(std::string_view text, size_t at) {
  for (int open = 0; at < text.size();) {
    const char letter = text[at];
    at = letter == '"' ? end_of_string(text, at) : at + 1;
    open += letter == '[';
    if (letter == ']' && --open == 0) return at;
  }
  throw Refusal("the request is not valid JSON: a list does not end");
}

/// Makes room for what the list can hold at most. Commas bound that, whatever the shape claims.
void reserve_for(std::string_view list, Tensor& tensor, Claim& memory) {
  const size_t bytes = (std::ranges::count(list, ',') + 1) * kiln_dtype_size(tensor.dtype);
  memory.add(bytes, for_request);
  tensor.data.reserve(bytes);
}

template <class T>
void write_element(T element, std::string& text) {
  std::array<char, 32> digits;
  if constexpr (std::is_same_v<T, bool>) {
    text += element ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), element).ptr);
  } else if (!std::isfinite(element)) {
    text += std::isnan(element) ? "NaN" : element < 0 ? "-Infinity" : "Infinity";
  } else {
    // Clients read a double, which must be the float exactly. They would read "-0" as an integer, without its
    // sign.
    char* end = std::to_chars(digits.begin(), digits.end(), static_cast<double>(element)).ptr;
    text.append(digits.data(), end);
    if (std::none_of(digits.data(), end, [](char letter) { return letter == '.' || letter == 'e'; }))
      text += ".0";
  }
}

}  // namespace

Outline::Outline(std::string_view text, int depth, Claim& memory) {
  constexpr size_t deepest = 64, claim_interval = 1 << 16;
  // Bounds on what the JSON library allocates.
  constexpr double for_each_item = 64, for_each_container = 128, copies = 4;
  std::string outline, open;
  double tree_bytes = 0;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    const char letter = text[at];
    end = letter == '"' ? end_of_string(text, at) : at + 1;
    if (letter == '[' && std::ssize(open) == depth && open.back() == '{') {
      end = end_of_list(text, at);
      outline += "[" + std::to_string(lists_.size()) + "]";
      lists_.push_back(text.substr(at, end - at));
      tree_bytes += for_each_container;
    } else if (letter == 'N' || letter == 'I' || letter == '-') {
      while (end < text.size() && std::isalpha(static_cast<unsigned char>(text[end]))) ++end;
      const std::string_view word = text.substr(at, end - at), quote = non_finite_value(word) ? "\"" : "";
      outline.append(quote).append(word).append(quote);
    } else {
      outline += text.substr(at, end - at);
      if (letter == '[' || letter == '{') open += letter;
      if ((letter == ']' || letter == '}') && !open.empty()) open.pop_back();
      if (open.size() > deepest) throw Refusal("the request's JSON is nested too deeply");
      tree_bytes += letter == ','                                     ? for_each_item
                    : letter == '[' || letter == '{' || letter == '"' ? for_each_container
                                                                      : 0;
    }
    if (end == text.size() || end / claim_interval != at / claim_interval)
      memory.raise_to(tree_bytes + copies * outline.size(), for_request);
  }
  try {
    tree_ = json::parse(outline);
  } catch (const json::exception& error) {
    throw Refusal(std::string("the request is not valid JSON: ") + error.what());
  }
}

void read_elements(std::string_view list, Tensor& tensor, Claim& memory) {
  tensor.element_count();
  with_element_type(tensor.dtype, [&]<class T>(T) {
    reserve_for(list, tensor, memory);
    ListReader reader(list);
    if (reader.is_nested()) return reader.read_nested<T>(tensor.shape, tensor.data);
    tensor.expect_elements(reader.read_list([&] { append_element(tensor.data, reader.read_element<T>()); }));
  });
}

Tensor read_integers(std::string_view list, Claim& memory) {
  Tensor tensor{.dtype = KILN_I64};
  reserve_for(list, tensor, memory);
  ListReader reader(list);
  if (reader.is_nested()) throw Refusal("expected a flat list of integers");
  tensor.shape = {static_cast<int64_t>(
      reader.read_list([&] { append_element(tensor.data, reader.read_element<int64_t>()); }))};
  return tensor;
}

void write_elements(const Tensor& tensor, std::string& text) {
  text += '[';
  with_element_type(tensor.dtype, [&]<class T>(T) {
    for (const T element : tensor.view().as<T>()) {
      write_element(element, text);
      text += ',';
    }
  });
  if (text.back() == ',') text.pop_back();
  text += ']';
}

}  // namespace kiln::server
