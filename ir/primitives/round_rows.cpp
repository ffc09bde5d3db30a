// It rounds as the kernel does, in f32, so that both choose the same integers.

#include "kiln/ir/primitives/round_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "kiln/support/integer_shifter.h"

namespace kiln {
namespace {

using Row = std::span<const float>;

float nearest(float x) { return (x + integer_shifter) - integer_shifter; }

/// The least bf16 that is no smaller.
float as_stored(float step) {
  const uint32_t bits = std::bit_cast<uint32_t>(std::max<float>(step, RoundRows::least_step));
  return std::bit_cast<float>((bits + 0xffff) & 0xffff0000);
}

struct Extent {
  explicit Extent(Row row) {
    for (const float x : row) {
      low = std::min(low, x);
      high = std::max(high, x);
      squares += static_cast<double>(x) * x;
    }
  }

  float low = 0, high = 0;
  double squares = 0;
};

float step_for(const RoundRows& op, const Extent& extent, int64_t depth) {
  if (!std::isfinite(extent.squares)) return NAN;
  if (op.to == DType::u8) {
    constexpr float share = 1.0 / RoundRows::steps_of_bytes;
    return as_stored(extent.high * share - extent.low * share);
  }
  const float largest = std::max(extent.high, -extent.low);
  const auto times = [](float x, double factor) { return x * static_cast<float>(factor); };
  const bool is_in_range =
      extent.squares > RoundRows::least_squares && extent.squares < RoundRows::most_squares;
  const float by_length = is_in_range ? times(std::sqrt(static_cast<float>(extent.squares)), 1.0 / op.length)
                                      : times(largest, std::sqrt(depth) / op.length);
  return as_stored(std::max(by_length, times(largest, 1.0 / INT16_MAX)));
}

template <class Integer>
void round_row(const RoundRows& op, Row row, std::byte* result) {
  const Extent extent(row);
  const float step = step_for(op, extent, std::ssize(row)), inverse = 1 / step;
  const int zero =
      op.to == DType::u8 && !std::isnan(step) ? -static_cast<int>(nearest(extent.low * inverse)) : 0;
  for (size_t i = 0; !std::isnan(step) && i < row.size(); ++i) {
    const auto integer = static_cast<Integer>(static_cast<int>(nearest(row[i] * inverse)) + zero);
    std::memcpy(result + i * sizeof integer, &integer, sizeof integer);
  }
  const uint32_t last_word = std::bit_cast<uint32_t>(step) >> 16 | zero << 16;
  std::memcpy(result + op.integers_for(std::ssize(row)) * sizeof(Integer), &last_word, sizeof last_word);
}

}  // namespace

TensorType RoundRows::infer(Inference& in) const {
  in.expect_operands(1);
  if (in[0].dtype != DType::f32 || (to != DType::i16 && to != DType::u8))
    fail("expected to round f32 to i16 or u8, got {} and {}", in[0].dtype, to);
  if (rank < 1 || rank > in[0].rank() || length < 1) fail("the rank or the length is out of range");
  const Dim depth = product(part(in[0].shape, -rank));
  if (!depth.is_constant() || depth.constant() < 1 || depth.constant() > longest_row)
    fail("a row must have a fixed size from 1 to {}, got {}", longest_row, depth);
  return {to, joined(part(in[0].shape, 0, -rank), {elements_for(depth.constant())})};
}

Array RoundRows::evaluate(const Evaluation& in) const {
  Array result = in.new_result();
  std::vector<float> row(product(part(in[0].shape(), -rank)));
  const int64_t row_bytes = std::ssize(row) * sizeof(float),
                result_bytes = result.shape().back() * size_of(to);
  for (int64_t i = 0; i < in[0].size() / std::ssize(row); ++i) {
    std::memcpy(row.data(), in[0].bytes().data() + i * row_bytes, row_bytes);
    (to == DType::u8 ? round_row<uint8_t> : round_row<int16_t>)(*this, row,
                                                                result.writable_bytes() + i * result_bytes);
  }
  return result;
}

}  // namespace kiln
