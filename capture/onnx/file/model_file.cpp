#include "kiln/capture/onnx/file/model_file.h"

#include <array>

#include "kiln/capture/onnx/file/external_data.h"
#include "kiln/support/git_lfs.h"
#include "kiln/support/parse_number.h"

namespace kiln::onnx {
namespace {

/// By number, and under Kiln's own names where it has the type.
constexpr std::array<std::string_view, 29> data_type_names{
    "undefined",  "f32",      "u8",         "i8",         "u16",        "i16", "i32",       "i64",
    "string",     "bool",     "f16",        "f64",        "u32",        "u64", "complex64", "complex128",
    "bf16",       "f8e4m3fn", "f8e4m3fnuz", "f8e5m2",     "f8e5m2fnuz", "u4",  "i4",        "f4e2m1",
    "float8e8m0", "u2",       "i2",         "float6e2m3", "float6e3m2"};

std::optional<uint64_t> external_number(const TensorProto& tensor, std::string_view key) {
  const auto entry = tensor.external_data.find(key);
  if (entry == tensor.external_data.end()) return std::nullopt;
  const auto number = parse_number<uint64_t>(entry->second);
  if (!number) fail("expected a number as its {}, got '{}'", key, entry->second);
  return number;
}

int64_t packed_bytes(DType dtype, const Ints& shape) {
  return (product(joined(shape, {bits_of(dtype)})) + 7) / 8;
}

/// ONNX puts several of the narrowest elements in a byte, the first in the low bits.
Array from_bytes(DType dtype, const Ints& shape, std::span<const std::byte> bytes,
                 std::shared_ptr<const void> owner) {
  const int bits = bits_of(dtype);
  if (bits >= 8) return {dtype, shape, bytes, std::move(owner)};
  if (packed_bytes(dtype, shape) != std::ssize(bytes))
    fail("expected {} bytes, got {}", packed_bytes(dtype, shape), bytes.size());
  Array array(dtype, shape);
  for (int64_t i = 0, count = array.size(); i < count; ++i)
    array.writable_bytes()[i] =
        bytes[i * bits / 8] >> (i * bits % 8) & static_cast<std::byte>((1 << bits) - 1);
  return array;
}

Array from_integers(DType dtype, const TensorProto& tensor) {
  const int64_t count = is_narrow(dtype) ? packed_bytes(dtype, tensor.dims) : product(tensor.dims);
  if (count != std::ssize(tensor.integers)) fail("expected {} values, got {}", count, tensor.integers.size());
  if (!is_half(dtype) && !is_narrow(dtype)) return Array::of(dtype, tensor.dims, tensor.integers);
  const auto bits =
      std::make_shared<Array>(Array::of(is_half(dtype) ? DType::u16 : DType::u8, {count}, tensor.integers));
  return from_bytes(dtype, tensor.dims, bits->bytes(), bits);
}

}  // namespace

DType dtype_of(int64_t data_type) {
  if (data_type < 0 || data_type >= std::ssize(data_type_names))
    fail("element type {} is unknown", data_type);
  const auto dtype = parse_dtype(data_type_names[data_type]);
  if (!dtype) fail("the element type {} is not supported", data_type_names[data_type]);
  return *dtype;
}

ModelFile::ModelFile(const std::string& path) : path_(path) {
  const auto file = std::make_shared<MappedFile>(path);
  owner_ = file;
  parse(file->bytes());
}

ModelFile::ModelFile(std::shared_ptr<const std::string> model, std::string path) : path_(std::move(path)) {
  parse(std::as_bytes(std::span(*model)));
  owner_ = std::move(model);
}

void ModelFile::parse(std::span<const std::byte> bytes) try {
  refuse_git_lfs_pointer(bytes);
  proto_ = parse_model(bytes);
} catch (const Error& error) {
  rethrow_at(path_, error);
}

Array ModelFile::load(const TensorProto& tensor) try {
  const DType dtype = dtype_of(tensor.data_type);
  if (!tensor.external_data.empty()) return load_external(tensor);
  if (!tensor.integers.empty()) return from_integers(dtype, tensor);
  if (tensor.joined_bytes.empty())
    return from_bytes(dtype, tensor.dims, std::as_bytes(std::span(tensor.bytes)), owner_);
  const auto copy = std::make_shared<std::string>(tensor.joined_bytes);
  return from_bytes(dtype, tensor.dims, std::as_bytes(std::span(*copy)), copy);
} catch (const Error& error) {
  fail("tensor '{}': {}", tensor.name, error.what());
}

Array ModelFile::load_external(const TensorProto& tensor) {
  const auto location = tensor.external_data.find("location");
  if (location == tensor.external_data.end()) fail("its external data has no location");
  const File file = open_external(location->second);
  const DType dtype = dtype_of(tensor.data_type);
  const uint64_t offset = external_number(tensor, "offset").value_or(0), available = file->bytes().size();
  const uint64_t length = external_number(tensor, "length").value_or(packed_bytes(dtype, tensor.dims));
  if (offset > available || length > available - offset)
    fail("expected {} bytes at offset {} of {}, which has only {}", length, offset, location->second,
         available);
  return from_bytes(dtype, tensor.dims, file->bytes().subspan(offset, length), file);
}

ModelFile::File ModelFile::open_external(std::string_view location) {
  if (const auto open = external_files_.find(location); open != external_files_.end()) return open->second;
  const auto file = std::make_shared<MappedFile>(find_external_data(path_, location));
  refuse_git_lfs_pointer(file->bytes(), location);
  return external_files_[location] = file;
}

}  // namespace kiln::onnx
