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
constexpr uint32_t most_axes = 4, string_type = 8, list_type = 9, mxfp4_type = 39;
constexpr int deepest_list = 16;
/// An exponent, and 32 codes of four bits.
constexpr int64_t mxfp4_bytes = 17;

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
    {21, "iq3_s"}, {22, "iq2_s"}, {29, "iq1_m"},   {34, "tq1_0"},  {35, "tq2_0"},   {40, "nvfp4"}};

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

Metadatum read_value(Cursor& in, uint32_t type, const std::string& key, int depth = 0) {
  if (type == string_type) return std::string(in.text());
  if (type == list_type) {
    const auto item_type = in.read<uint32_t>();
    const auto count = in.read<uint64_t>();
    if (depth == deepest_list) fail("'{}' has lists within lists more than {} deep", key, deepest_list);
    Metadatum items = Metadatum::array();
    while (items.size() < count) items.push_back(read_value(in, item_type, key, depth + 1));
    return items;
  }
  const DType dtype = number_type(type, key);
  const Array number(dtype, {}, in.take(size_of(dtype)), nullptr);
  return is_float(dtype) ? Metadatum(number.values<double>()[0]) : Metadatum(number.values<int64_t>()[0]);
}

DType tensor_type(uint32_t type, const std::string& name) {
  if (type == mxfp4_type) return DType::fp4_bf16;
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
  entry.bytes = entry.dtype == DType::fp4_bf16 ? mxfp4_bytes : size_of(entry.dtype);
  for (const int64_t size : entry.shape)
    if (size < 1 || __builtin_mul_overflow(entry.bytes, size, &entry.bytes))
      fail("tensor '{}' has the impossible shape {}", entry.name, to_string(entry.shape));
  return entry;
}

/// Each exponent e becomes the bf16 scale 2^(e - 128), since the codes stand for twice their values.
Array with_wide_scales(std::span<const std::byte> mxfp4, const Ints& shape) {
  Array blocks(DType::fp4_bf16, shape);
  std::byte* next = blocks.writable_bytes();
  for (; !mxfp4.empty(); mxfp4 = mxfp4.subspan(mxfp4_bytes)) {
    const auto exponent = std::to_integer<int>(mxfp4.front());
    const auto scale = static_cast<uint16_t>(exponent < 2 ? 0x20 << exponent : (exponent - 1) << 7);
    std::memcpy(next, &scale, sizeof scale);
    next = std::ranges::copy(mxfp4.subspan(1, mxfp4_bytes - 1), next + sizeof scale).out;
  }
  return blocks;
}

Literal literal_for(const TensorEntry& entry, std::span<const std::byte> bytes,
                    const std::shared_ptr<const void>& owner) {
  if (entry.dtype != DType::fp4_bf16) return Array(entry.dtype, entry.shape, bytes, owner);
  return {{entry.dtype, to_shape(entry.shape)},
          [bytes, owner, shape = entry.shape] { return with_wide_scales(bytes, shape); },
          1};
}

int64_t integer_in(const File& file, const std::string& key, int64_t otherwise) {
  const Metadatum* value = file.find(key);
  if (value && !value->is_number_integer()) fail("'{}' must be one integer", key);
  return value ? value->get<int64_t>() : otherwise;
}

uint64_t alignment_in(const File& file) {
  const int64_t given = integer_in(file, "general.alignment", default_alignment);
  if (given < 1 || !std::has_single_bit<uint64_t>(given)) fail("'general.alignment' must be a power of two");
  return given;
}

File read_part(const std::string& path) {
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
    if (!file.metadata.emplace(key, read_value(in, in.read<uint32_t>(), key)).second)
      fail("two values are named '{}'", key);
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
    const Literal tensor = literal_for(entry, data.subspan(entry.offset, entry.bytes), mapping);
    if (!file.tensors.emplace(entry.name, tensor).second) fail("two tensors are named '{}'", entry.name);
  }
  return file;
}

std::string ending_of_part(int64_t number, int64_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", number + 1, count);
}

}  // namespace

const Literal& File::tensor(const std::string& name) const {
  if (!tensors.contains(name)) fail("the file lacks the tensor '{}'", name);
  return tensors.at(name);
}

File read_file(const std::string& path) {
  File given = read_part(path);
  const int64_t count = integer_in(given, "split.count", 1), own = integer_in(given, "split.no", 0);
  if (count <= 1) return given;
  if (own < 0 || own >= count) fail("it cannot be part {} of {}, counted from 0", own, count);
  const std::string ending = ending_of_part(own, count);
  if (!path.ends_with(ending)) fail("it is one part of a split model, so its name must end in '{}'", ending);

  File whole;
  for (int64_t number = 0; number < count; ++number) {
    const std::string other = path.substr(0, path.size() - ending.size()) + ending_of_part(number, count);
    try {
      File part = read_part(other);
      if (integer_in(part, "split.no", 0) != number || integer_in(part, "split.count", 1) != count)
        fail("its header gives it another number");
      whole.metadata.merge(part.metadata);
      whole.tensors.merge(part.tensors);
      if (!part.tensors.empty())
        fail("an earlier part also has the tensor '{}'", part.tensors.begin()->first);
    } catch (const Error& error) {
      fail("part {} of {}: {}", number + 1, count, error.what());
    }
  }
  return whole;
}

}  // namespace kiln::gguf
