#include "kiln/capture/gguf/file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kiln/os/mapped_file.h"
#include "kiln/support/block_formats.h"

namespace kiln::gguf {
namespace {

constexpr int64_t default_alignment = 32;
constexpr uint32_t most_axes = 4, string_type = 8, list_type = 9;

/// The element type of each kind of value that is a number.
const std::map<uint32_t, DType> number_types{{0, DType::u8},   {1, DType::i8},      {2, DType::u16},
                                             {3, DType::i16},  {4, DType::u32},     {5, DType::i32},
                                             {6, DType::f32},  {7, DType::boolean}, {10, DType::u64},
                                             {11, DType::i64}, {12, DType::f64}};

const std::map<uint32_t, DType> plain_tensor_types{{0, DType::f32},  {1, DType::f16},  {24, DType::i8},
                                                   {25, DType::i16}, {26, DType::i32}, {27, DType::i64},
                                                   {28, DType::f64}, {30, DType::bf16}};

/// For errors.
const std::map<uint32_t, std::string_view> unsupported_tensor_types{
    {9, "q8_1"},   {15, "q8_K"},  {16, "iq2_xxs"}, {17, "iq2_xs"}, {18, "iq3_xxs"}, {19, "iq1_s"},
    {21, "iq3_s"}, {22, "iq2_s"}, {29, "iq1_m"},   {34, "tq1_0"},  {35, "tq2_0"},   {39, "mxfp4"}};

class Cursor {
 public:
  explicit Cursor(std::span<const std::byte> bytes) : bytes_(bytes) {}

  size_t position() const { return position_; }

  std::span<const std::byte> take(uint64_t count, uint64_t size = 1) {
    if (count > (bytes_.size() - position_) / size)
      fail("the file is truncated: it ends after {} bytes, within its header", bytes_.size());
    position_ += count * size;
    return bytes_.subspan(position_ - count * size, count * size);
  }

  template <class T>
  T read() {
    T value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() {
    const auto letters = take(read<uint64_t>());
    return {reinterpret_cast<const char*>(letters.data()), letters.size()};
  }

 private:
  std::span<const std::byte> bytes_;
  size_t position_ = 0;
};

DType number_type(uint32_t type, const std::string& key) {
  if (!number_types.contains(type)) fail("'{}' has a value of the unsupported type {}", key, type);
  return number_types.at(type);
}

Metadatum read_value(Cursor& in, const std::string& key) {
  const auto type = in.read<uint32_t>();
  if (type == string_type) return std::string(in.text());
  if (type == list_type) {
    const auto item_type = in.read<uint32_t>();
    const auto count = in.read<uint64_t>();
    if (item_type != string_type) in.take(count, size_of(number_type(item_type, key)));
    for (uint64_t i = 0; item_type == string_type && i < count; ++i) in.text();
    return List{};
  }
  const DType dtype = number_type(type, key);
  const Array number(dtype, {}, in.take(size_of(dtype)), nullptr);
  return is_float(dtype) ? Metadatum(number.values<double>()[0]) : Metadatum(number.values<int64_t>()[0]);
}

DType tensor_type(uint32_t type, const std::string& name) {
  if (plain_tensor_types.contains(type)) return plain_tensor_types.at(type);
  for (int i = scalar_dtype_count; i < dtype_count; ++i)
    if (block_format(static_cast<DType>(i)).ggml_type == int64_t{type}) return static_cast<DType>(i);
  if (unsupported_tensor_types.contains(type))
    fail("tensor '{}' has the unsupported type {}", name, unsupported_tensor_types.at(type));
  fail("tensor '{}' has the unknown type {}", name, type);
}

struct TensorEntry {
  std::string name;
  DType dtype;
  Ints shape;
  uint64_t offset, bytes;
};

TensorEntry read_tensor_entry(Cursor& in) {
  TensorEntry entry{.name = std::string(in.text())};
  const auto rank = in.read<uint32_t>();
  if (rank < 1 || rank > most_axes) fail("tensor '{}' has {} axes", entry.name, rank);
  for (uint32_t axis = 0; axis < rank; ++axis) entry.shape.insert(entry.shape.begin(), in.read<int64_t>());
  entry.dtype = tensor_type(in.read<uint32_t>(), entry.name);
  entry.offset = in.read<uint64_t>();
  if (is_block(entry.dtype)) {
    const int64_t numbers = block_format(entry.dtype).numbers;
    if (entry.shape.back() % numbers != 0)
      fail("tensor '{}' has rows of {}, which are not whole blocks of {}", entry.name, entry.shape.back(),
           entry.dtype);
    entry.shape.back() /= numbers;
  }
  entry.bytes = size_of(entry.dtype);
  for (const int64_t size : entry.shape)
    if (size < 1 || __builtin_mul_overflow(entry.bytes, size, &entry.bytes))
      fail("tensor '{}' has the impossible shape {}", entry.name, to_string(entry.shape));
  return entry;
}

uint64_t alignment_in(const File& file) {
  const auto found = file.metadata.find("general.alignment");
  const int64_t* given =
      found == file.metadata.end() ? &default_alignment : std::get_if<int64_t>(&found->second);
  if (!given || *given < 1 || !std::has_single_bit<uint64_t>(*given))
    fail("'general.alignment' must be a power of two");
  return *given;
}

}  // namespace

File read_file(const std::string& path) {
  const auto mapping = std::make_shared<const MappedFile>(path);
  const std::span<const std::byte> bytes = mapping->bytes();
  Cursor in(bytes);
  if (!std::ranges::equal(in.take(4), std::as_bytes(std::span("GGUF", 4))))
    fail("it does not start as a GGUF file does");
  if (const auto version = in.read<uint32_t>(); version != 2 && version != 3)
    fail("expected version 2 or 3 of GGUF, little-endian, got version {}", version);
  const auto tensor_count = in.read<uint64_t>(), value_count = in.read<uint64_t>();

  File file;
  for (uint64_t i = 0; i < value_count; ++i) {
    const std::string key(in.text());
    if (!file.metadata.emplace(key, read_value(in, key)).second) fail("two values are named '{}'", key);
  }
  std::vector<TensorEntry> entries;
  while (entries.size() < tensor_count) entries.push_back(read_tensor_entry(in));

  const uint64_t alignment = alignment_in(file),
                 start = (in.position() + alignment - 1) / alignment * alignment;
  const auto data = bytes.subspan(std::min(start, bytes.size()));
  for (const TensorEntry& entry : entries) {
    if (entry.offset > data.size() || entry.bytes > data.size() - entry.offset)
      fail("the file is truncated: it ends after {} bytes, before the end of tensor '{}'", bytes.size(),
           entry.name);
    const Array tensor(entry.dtype, entry.shape, data.subspan(entry.offset, entry.bytes), mapping);
    if (!file.tensors.emplace(entry.name, tensor).second) fail("two tensors are named '{}'", entry.name);
  }
  return file;
}

}  // namespace kiln::gguf
