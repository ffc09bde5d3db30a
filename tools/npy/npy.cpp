#include "kiln/tools/npy/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "kiln/exec_format/container.h"
#include "kiln/os/mapped_file.h"
#include "kiln/os/open_file.h"
#include "kiln/os/output_file.h"
#include "kiln/support/concat.h"
#include "kiln/support/error.h"
#include "kiln/support/tensor_bytes.h"

namespace kiln::tools {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t data_alignment = 64;

/// NumPy's code for each DType, without the byte order. It has none for bf16.
constexpr std::array<std::string_view, arithmetic_dtype_count> type_codes{
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "", "f4", "f8"};

/// Files are converted a piece at a time, so that a tensor is in memory only once, as a budget counts it.
constexpr int64_t piece_elements = 32 << 10;

struct Header {
  DType dtype = DType::f32;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    bool has_type = false, has_order = false, has_shape = false;
    expect("{");
    parse_items_until("}", [&] {
      const std::string_view key = parse_string();
      expect(":");
      if (key == "descr") {
        parse_type();
        has_type = true;
      } else if (key == "fortran_order") {
        parse_order();
        has_order = true;
      } else if (key == "shape") {
        parse_shape();
        has_shape = true;
      } else {
        refuse({"malformed header: unknown key '", key, "'"});
      }
    });
    if (!has_type || !has_order || !has_shape)
      refuse({"malformed header: expected the keys descr, fortran_order and shape"});
    return header_;
  }

 private:
  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse({"malformed header: expected ", token});
  }

  template <class ParseItem>
  void parse_items_until(std::string_view close, ParseItem parse_item) {
    while (!accept(close)) {
      parse_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view parse_string() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find_first_of("'\"\n"));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  void parse_type() {
    if (accept("[")) refuse({"expected booleans, integers or floats, got a structured array"});
    const std::string_view descr = parse_string();
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0);
    const auto found = std::ranges::find(type_codes, code);
    if (code.empty() || found == type_codes.end())
      refuse({"expected booleans, integers or floats of up to 64 bits, got the NumPy type '", descr, "'"});
    header_.dtype = static_cast<DType>(found - type_codes.begin());
    header_.big_endian = descr.starts_with('>');
  }

  void parse_order() {
    header_.fortran_order = accept("True");
    if (!header_.fortran_order) expect("False");
  }

  void parse_shape() {
    header_.shape.clear();
    expect("(");
    parse_items_until(")", [&] {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc()) refuse({"malformed header: expected a dimension"});
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote its long integers so.
      header_.shape.push_back(size);
    });
  }

  std::string_view rest_;
  Header header_;
};

std::string_view take(std::string_view& rest, size_t size, const char* what) {
  if (rest.size() < size) refuse({"truncated: expected ", size, " bytes of ", what, ", found ", rest.size()});
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

Header take_header(std::string_view& rest) {
  if (rest.starts_with("PK")) refuse({"expected a .npy file, got a zip archive such as .npz"});
  if (!rest.starts_with(magic)) refuse({"not a .npy file"});
  rest.remove_prefix(magic.size());
  const auto version = static_cast<uint8_t>(take(rest, 2, "version")[0]);
  if (version < 1 || version > 3) refuse({"expected .npy format version 1 to 3, found ", version});
  uint32_t length = 0;
  std::ranges::copy(take(rest, version == 1 ? 2 : 4, "header length"), reinterpret_cast<char*>(&length));
  return HeaderParser(take(rest, length, "header")).parse();
}

/// Fills an array with elements that come in a file's order.
class Filler {
 public:
  Filler(const Array& array, bool is_fortran_order)
      : array_(array),
        element_(size_of(array.dtype())),
        is_fortran_order_(is_fortran_order),
        strides_(array.shape().size(), element_),
        index_(array.shape().size()) {
    for (size_t axis = strides_.size(); axis-- > 1;)
      strides_[axis - 1] = strides_[axis] * array.shape()[axis];
  }

  void append(std::span<const std::byte> elements) {
    if (!is_fortran_order_) {
      next_ = std::ranges::copy(elements, next_).out;
      return;
    }
    for (size_t at = 0; at < elements.size(); at += element_) {
      std::memcpy(next_, &elements[at], element_);
      for (size_t axis = 0; axis < index_.size(); ++axis) {
        if (++index_[axis] < array_.shape()[axis]) {
          next_ += strides_[axis];
          break;
        }
        next_ -= strides_[axis] * (std::exchange(index_[axis], 0) - 1);
      }
    }
  }

 private:
  const Array& array_;
  const int64_t element_;
  const bool is_fortran_order_;
  std::vector<int64_t> strides_, index_;
  std::byte* next_ = array_.bytes().data();
};

/// Room for what the file stands for.
Array array_for(const Header& header, std::optional<DType> wanted) {
  if (wanted == DType::bf16 && header.dtype == DType::f32) return {DType::bf16, header.shape};
  if (!wanted || is_arithmetic(*wanted) || header.dtype != DType::u8) return {header.dtype, header.shape};
  std::vector<int64_t> shape = header.shape;
  if (is_block(*wanted)) {
    if (shape.empty() || shape.back() % size_of(*wanted) != 0 || header.fortran_order)
      refuse({"expected rows of whole ", to_string(*wanted), " blocks, of ", size_of(*wanted),
              " bytes each, in C order"});
    shape.back() /= size_of(*wanted);
  }
  return {*wanted, shape};
}

Array parse_npy(const OpenFile& file, std::optional<DType> wanted) {
  const MappedFile mapping(file);
  const std::string_view whole(reinterpret_cast<const char*>(mapping.bytes().data()), mapping.bytes().size());
  std::string_view rest = whole;
  const Header header = take_header(rest);
  const std::optional<int64_t> size = tensor_bytes(header.dtype, header.shape);
  if (!size) refuse({"malformed header: no array has the shape (", comma_separated(header.shape), ")"});
  const int64_t start = take(rest, *size, "data").data() - whole.data(), element = size_of(header.dtype);

  Array array = array_for(header, wanted);
  Filler filler(array, header.fortran_order);
  for (int64_t done = 0; done < *size; done += piece_elements * element) {
    const Array piece(header.dtype, {std::min(piece_elements, (*size - done) / element)});
    file.read_at(start + done, piece.bytes());
    if (header.big_endian)
      for (size_t at = 0; at < piece.bytes().size(); at += element)
        std::ranges::reverse(piece.bytes().subspan(at, element));
    // NumPy takes any nonzero byte as true; kernels expect 1.
    if (header.dtype == DType::boolean)
      for (uint8_t& flag : piece.elements<uint8_t>()) flag = flag != 0;
    const bool narrows = array.dtype() == DType::bf16 && piece.dtype() == DType::f32;
    filler.append(narrows ? f32_to_bf16(piece.view()).bytes() : piece.bytes());
  }
  return array;
}

std::string version_1_header(const runtime::TensorView& tensor) {
  std::string text = concat({"{'descr': '", kiln_dtype_size(tensor.dtype) == 1 ? "|" : "<",
                             type_codes.at(tensor.dtype), "', 'fortran_order': False, 'shape': (",
                             comma_separated(tensor.shape), tensor.shape.size() == 1 ? "," : "", "), }"});
  constexpr size_t prefix_bytes = magic.size() + 4;
  text.resize(exec_format::align_up(prefix_bytes + text.size() + 1, data_alignment) - prefix_bytes, ' ');
  text.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size()),
                                       static_cast<char>(text.size() >> 8)};
  return concat({magic, version_and_length, text});
}

}  // namespace

Array read_npy(const std::string& path, std::optional<DType> wanted) {
  const OpenFile file = OpenFile::for_reading(path);
  try {
    return parse_npy(file, wanted);
  } catch (const Error& error) {
    refuse({path, ": ", error.what()});
  }
}

void write_npy(const std::string& path, const runtime::TensorView& tensor) {
  if (const auto dtype = static_cast<DType>(tensor.dtype); !is_arithmetic(dtype)) {
    std::vector<int64_t> shape(tensor.shape.begin(), tensor.shape.end());
    if (is_block(dtype)) (shape.empty() ? shape.emplace_back(1) : shape.back()) *= size_of(dtype);
    return write_npy(path, {KILN_U8, shape, tensor.data});
  }
  const bool widens = tensor.dtype == KILN_BF16;
  const std::string header = version_1_header({widens ? KILN_F32 : tensor.dtype, tensor.shape});
  OutputFile file(path);
  file.write_at(0, std::as_bytes(std::span(header)));
  if (!widens) file.write_at(header.size(), tensor.bytes());
  const auto count = static_cast<int64_t>(tensor.element_count());
  for (int64_t done = 0; widens && done < count; done += piece_elements) {
    const int64_t size = std::min(piece_elements, count - done);
    const runtime::TensorView piece{KILN_BF16, {&size, 1}, static_cast<const uint16_t*>(tensor.data) + done};
    file.write_at(header.size() + done * sizeof(float), bf16_to_f32(piece).bytes());
  }
  file.commit();
}

}  // namespace kiln::tools
