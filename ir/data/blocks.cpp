#include "kiln/ir/data/blocks.h"

#include <cstring>

#include "kiln/ir/data/half.h"

namespace kiln {
namespace {

int read_integer(const PackedIntegers& list, int item, const std::byte* block) {
  int stored = 0;
  for (const BitField& field : list.fields())
    if (field.covers(item))
      stored |= (std::to_integer<int>(block[field.byte_of(item)]) >> field.shift_of(item) & field.mask())
                << field.position;
  return (list.is_signed ? stored ^ list.zero : stored) - list.zero;
}

template <class T>
T read_unaligned(const std::byte* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

float read_scale(const BlockFormat& format, const std::byte* bytes) {
  if (format.scale_type == DType::bf16)
    return static_cast<float>(read_unaligned<BFloat16>(bytes).to_double());
  return format.scale_type == DType::f32 ? read_unaligned<float>(bytes)
                                         : static_cast<float>(read_unaligned<Float16>(bytes).to_double());
}

void decode(const BlockFormat& format, const std::byte* block, float* numbers) {
  const float d = read_scale(format, block + format.d),
              m = format.m ? read_scale(format, block + *format.m) : 0;
  for (int first = 0; first < format.numbers; first += format.group) {
    const int group = first / format.group;
    const float scale = format.scales.exists() ? d * read_integer(format.scales, group, block) : d;
    const float offset = format.minima.exists() ? -(m * read_integer(format.minima, group, block)) : m;
    for (int i = first; i < first + format.group; ++i) {
      const int code = read_integer(format.codes, i, block);
      const float scaled = scale * (format.levels.empty() ? code : format.levels[code]);
      numbers[i] = format.m ? scaled + offset : scaled;
    }
  }
}

}  // namespace

TensorType numbers_in(const TensorType& blocks) {
  if (!is_block(blocks.dtype)) fail("expected a block format, got {}", blocks.dtype);
  Shape shape = blocks.shape.empty() ? Shape{1} : blocks.shape;
  shape.back() *= block_format(blocks.dtype).numbers;
  return {DType::f32, shape};
}

bool fits_blocks(const Shape& shape, DType format) {
  return !shape.empty() && shape.back().is_constant() &&
         shape.back().constant() % block_format(format).numbers == 0;
}

Array dequantize(const Array& blocks) {
  Array numbers(DType::f32, evaluate(numbers_in(blocks.type()).shape));
  const BlockFormat& format = block_format(blocks.dtype());
  for (int64_t i = 0, count = blocks.size(); i < count; ++i)
    decode(format, &blocks.bytes()[i * format.bytes],
           reinterpret_cast<float*>(numbers.writable_bytes()) + i * format.numbers);
  return numbers;
}

void write_integers(const PackedIntegers& list, std::span<const int> stored, std::byte* block) {
  const int inverted = list.is_signed ? list.zero : 0;
  for (const BitField& field : list.fields()) {
    const int end = std::min<int>(field.first + field.count, std::ssize(stored));
    for (int first = field.first; first < end; first += field.run) {
      std::byte* bytes = block + field.byte_of(first);
      const int shift = field.shift_of(first);
      for (int i = 0; i < field.run; ++i)
        bytes[i] |= static_cast<std::byte>(((stored[first + i] ^ inverted) >> field.position & field.mask())
                                           << shift);
    }
  }
}

}  // namespace kiln
