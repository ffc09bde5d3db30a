#include "kiln/ir/primitives/indexing.h"

#include <cstring>

#include "kiln/ir/primitives/movement.h"

namespace kiln {
namespace {

int64_t checked_position(int64_t index, int64_t limit, bool wraps) {
  const std::optional<int64_t> position = position_of(index, limit, wraps);
  if (!position) misfit("index {} is out of range for an axis of size {}", index, limit);
  return *position;
}

}  // namespace

std::optional<int64_t> position_of(int64_t index, int64_t limit, bool wraps) {
  const int64_t position = wraps && index < 0 ? index + limit : index;
  return 0 <= position && position < limit ? std::optional(position) : std::nullopt;
}

TensorType Gather::infer(Inference& in) const {
  in.expect_operands(2);
  if (in[1].dtype != DType::i64) fail("expected i64 indices, got {}", in[1].dtype);
  if (in[1].shape != map.shape) fail("expected indices of shape {}", to_string(map.shape));
  expect_valid_map({joined(map.shape, {limit}), joined(map.strides, {stride}), map.offset}, in[0].elements());
  return {in[0].dtype, map.shape};
}

Array Gather::evaluate(const Evaluation& in) const {
  Array result = in.new_result();
  const Ints bases = Strides::of(map, in.environment.symbols).offsets(), indices = in[1].values<int64_t>();
  const int64_t count = in.value_of(limit), step = in.value_of(stride), bytes = size_of(result.dtype());
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t index = checked_position(indices[i], count, wraps);
    std::memcpy(result.writable_bytes() + i * bytes, &in[0].bytes()[(bases[i] + index * step) * bytes],
                bytes);
  }
  return result;
}

Types CheckIndices::infer(Inference& in) const {
  in.expect_operands(1);
  if (in[0].dtype != DType::i64) fail("expected i64 indices, got {}", in[0].dtype);
  return {};
}

std::vector<Array> CheckIndices::evaluate(const Evaluation& in) const {
  for (const int64_t index : in[0].values<int64_t>()) checked_position(index, in.value_of(limit), wraps);
  return {};
}

}  // namespace kiln
