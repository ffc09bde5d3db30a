// A header has so few forms that a JSON library would be most of the loader.
#include "kiln/runtime/state/safetensors.h"

#include <charconv>
#include <cstring>
#include <optional>
#include <utility>

#include "kiln/support/concat.h"

namespace kiln::loader {
namespace {

constexpr size_t prefix_bytes = sizeof(uint64_t);
constexpr std::string_view metadata_key = "__metadata__";
/// With a tensor's name after it, the key of its `stands_for` in the metadata.
constexpr std::string_view type_key = "kiln.dtype.";

std::string json_string(std::string_view text) {
  std::string out = "\"";
  for (const unsigned char c : text) {
    if (c >= ' ' && c != '"' && c != '\\')
      out += static_cast<char>(c);
    else
      out.append("\\u00").append(1, "012345"[c / 16]).append(1, "0123456789abcdef"[c % 16]);
  }
  return out + '"';
}

void append_utf8(std::string& out, uint32_t code) {
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>((tail == 0 ? 0 : 0xff80 >> tail) | code >> 6 * tail);
  for (int i = tail; i-- > 0;) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

class Header {
 public:
  explicit Header(std::string_view text) : rest_(text) {}

  /// Whether a list or an object has another item. The first call for each passes its opening bracket.
  bool has_item(bool is_first, std::string_view brackets) {
    if (is_first) expect(brackets[0]);
    if (take(brackets[1])) return false;
    if (!is_first) expect(',');
    return true;
  }

  std::string key() {
    std::string name = string();
    expect(':');
    return name;
  }

  std::string string() {
    expect('"');
    std::string text;
    for (char c = next(); c != '"'; c = next()) {
      if (c == '\\')
        append_utf8(text, escaped());
      else
        text += c;
    }
    return text;
  }

  std::vector<int64_t> sizes() {
    std::vector<int64_t> list;
    while (has_item(list.empty(), "[]")) {
      skip_space();
      list.push_back(number(rest_.size(), 10));
    }
    return list;
  }

  void expect_end() {
    skip_space();
    if (!rest_.empty()) give_up();
  }

  [[noreturn]] static void give_up() { refuse({"its header is not that of a safetensors file"}); }

 private:
  char next() {
    if (rest_.empty()) give_up();
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool take(char c) {
    skip_space();
    return rest_.starts_with(c) && next() == c;
  }

  void expect(char c) {
    if (!take(c)) give_up();
  }

  int64_t number(size_t most_digits, int base) {
    int64_t value = -1;
    const char* end = std::from_chars(rest_.begin(), rest_.substr(0, most_digits).end(), value, base).ptr;
    if (value < 0) give_up();
    rest_.remove_prefix(end - rest_.begin());
    return value;
  }

  uint32_t escaped() {
    const char c = next();
    const size_t plain = std::string_view("\"\\/bfnrt").find(c);
    if (plain != std::string_view::npos) return "\"\\/\b\f\n\r\t"[plain];
    if (c != 'u') give_up();
    const uint32_t unit = number(4, 16);
    if (unit >> 10 != 0xd800 >> 10) return unit;
    if (next() != '\\' || next() != 'u') give_up();
    return 0x10000 + ((unit & 0x3ff) << 10 | (number(4, 16) & 0x3ff));
  }

  std::string_view rest_;
};

void read_fields(Header& header, StoredTensor& tensor, size_t start, size_t file_bytes) {
  std::vector<int64_t> offsets;
  for (bool is_first = true; header.has_item(is_first, "{}"); is_first = false) {
    const std::string field = header.key();
    if (field == "dtype")
      tensor.dtype = header.string();
    else if (field == "shape" || field == "data_offsets")
      (field == "shape" ? tensor.shape : offsets) = header.sizes();
    else
      Header::give_up();
  }
  if (offsets.size() != 2 || offsets[0] > offsets[1]) Header::give_up();
  if (static_cast<size_t>(offsets[1]) > file_bytes - start)
    refuse({"it ends before tensor '", tensor.name, "' does"});
  tensor.offset = start + offsets[0];
  tensor.bytes = offsets[1] - offsets[0];
}

void read_metadata(Header& header, std::span<StoredTensor> tensors) {
  for (bool is_first = true; header.has_item(is_first, "{}"); is_first = false) {
    const std::string key = header.key(), value = header.string();
    if (!key.starts_with(type_key)) continue;
    for (StoredTensor& tensor : tensors)
      if (tensor.name == std::string_view(key).substr(type_key.size())) tensor.stands_for = value;
  }
}

}  // namespace

std::string safetensors_name(DType dtype) {
  switch (dtype) {
    case DType::f8e4m3fn: return "F8_E4M3";
    case DType::f8e4m3fnuz: return "F8_E4M3FNUZ";
    case DType::f8e5m2: return "F8_E5M2";
    case DType::f8e5m2fnuz: return "F8_E5M2FNUZ";
    default: return is_arithmetic(dtype) ? capital_name(dtype) : "";
  }
}

std::string capital_name(DType dtype) {
  std::string name(to_string(dtype));
  for (char& c : name)
    if (c >= 'a') c -= 'a' - 'A';
  return name;
}

std::string lay_out_safetensors(std::vector<StoredTensor>& tensors) {
  std::string text = std::string(prefix_bytes, '\0') + '{', metadata;
  for (size_t end = 0; auto& [name, dtype, shape, offset, bytes, stands_for] : tensors) {
    if (name == metadata_key) refuse({"a checkpoint cannot hold a variable named '", name, "'"});
    if (!stands_for.empty())
      metadata += concat(
          {metadata.empty() ? "" : ",", json_string(concat({type_key, name})), ":", json_string(stands_for)});
    offset = std::exchange(end, end + bytes);
    text +=
        concat({text.back() == '{' ? "" : ",", json_string(name), R"(:{"dtype":")", dtype, R"(","shape":[)",
                comma_separated(shape), R"(],"data_offsets":[)", offset, ",", end, "]}"});
  }
  if (!metadata.empty()) text += concat({",", json_string(metadata_key), ":{", metadata, "}"});
  text += '}';
  text.append(-text.size() % prefix_bytes, ' ');
  const uint64_t size = text.size() - prefix_bytes;
  std::memcpy(text.data(), &size, prefix_bytes);
  for (StoredTensor& tensor : tensors) tensor.offset += text.size();
  return text;
}

std::vector<StoredTensor> read_safetensors(std::span<const std::byte> file) {
  uint64_t size = 0;
  if (file.size() < prefix_bytes) Header::give_up();
  std::memcpy(&size, file.data(), prefix_bytes);
  if (size > file.size() - prefix_bytes) Header::give_up();
  Header header({reinterpret_cast<const char*>(file.data()) + prefix_bytes, size});
  std::vector<StoredTensor> tensors;
  std::optional<Header> metadata;
  for (bool is_first = true; header.has_item(is_first, "{}"); is_first = false) {
    std::string name = header.key();
    if (name == metadata_key) {
      metadata = header;  // It may come before the tensors that it describes.
      read_metadata(header, {});
    } else {
      read_fields(header, tensors.emplace_back(StoredTensor{std::move(name)}), prefix_bytes + size,
                  file.size());
    }
  }
  header.expect_end();
  if (metadata) read_metadata(*metadata, tensors);
  return tensors;
}

}  // namespace kiln::loader
