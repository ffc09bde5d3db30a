#include "kiln/ir/primitives/indexing.h"

#include <algorithm>
#include <cstring>

#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/packing.h"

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
  const auto is_modest = [](int64_t number) { return -INT32_MAX < number && number < INT32_MAX; };
  if (!line.empty() && (line.size() != 4 || line[0] < 1 || line[1] < 1 || line[2] > line[3] ||
                        !std::ranges::all_of(line, is_modest)))
    fail("expected a line of a positive divisor and stride, and a least and a most distance from it");
  const Shape counts = in_panels ? Shape{ceil_div(limit, panel_width), panel_width} : Shape{limit};
  const Shape steps = in_panels ? Shape{stride, 1} : Shape{stride};
  expect_valid_map({joined(map.shape, counts), joined(map.strides, steps), map.offset}, in[0].elements());
  return {in[0].dtype, map.shape};
}

std::optional<int64_t> Gather::axis_in(const Shape& data) const {
  if (in_panels || data.size() != map.shape.size()) return std::nullopt;
  for (int64_t axis = 0; axis < std::ssize(data); ++axis) {
    IndexMap others = IndexMap::dense(data);
    if (others.strides[axis] != stride || data[axis] != limit) continue;
    others.shape[axis] = map.shape[axis];
    others.strides[axis] = 0;
    if (others == map) return axis;
  }
  return std::nullopt;
}

bool Gather::takes_rows_of(const Shape& data) const {
  if (in_panels || data.size() != 2 || map.shape.empty() || map.shape.back() != data[1]) return false;
  const Shape strides = joined(Shape(map.shape.size() - 1, 0), {data[1] == 1 ? 0 : 1});
  return map.strides == strides && map.offset == 0 && stride == data[1] && limit == data[0];
}

Array Gather::evaluate(const Evaluation& in) const {
  Array result = in.new_result();
  const Ints bases = Strides::of(map, in.environment.symbols).offsets(), indices = in[1].values<int64_t>();
  const int64_t count = in.value_of(limit), step = in.value_of(stride), bytes = size_of(result.dtype());
  const int64_t width = in_panels ? panel_width : 1;
  const std::vector<Cell> cells = in_panels && is_block(result.dtype())
                                      ? cells_of(result.dtype())
                                      : std::vector{Cell{0, static_cast<int>(bytes)}};
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t index = checked_position(indices[i], count, wraps);
    const int64_t row = bases[i] + index / width * step, column = index % width;
    for (const Cell& cell : cells)
      std::memcpy(result.writable_bytes() + i * bytes + cell.start,
                  &in[0].bytes()[row * bytes + cell.start * width + column * cell.bytes], cell.bytes);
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
