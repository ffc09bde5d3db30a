#include "kiln/ir/primitives/suppress.h"

#include <algorithm>
#include <array>

namespace kiln {
namespace {

/// In the boxes' own type, since a ratio that rounds another way takes other boxes.
template <class Float>
Float intersection_over_union(const std::array<Float, 4>& a, const std::array<Float, 4>& b) {
  const auto area = [](const auto& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto shared_side = [&](int axis) {
    return std::max<Float>(std::min(a[2 + axis], b[2 + axis]) - std::max(a[axis], b[axis]), 0);
  };
  const Float shared = shared_side(0) * shared_side(1);
  return shared / (area(a) + area(b) - shared);
}

template <class Float>
Array suppress(const Evaluation& in) {
  const std::vector<double> corners = in[0].values<double>();
  const Ints counts = in[1].values<int64_t>();
  const int64_t length = in[0].shape()[1], limit = in[2].values<int64_t>()[0];
  const auto overlap = static_cast<Float>(in[3].values<double>()[0]);
  Ints is_taken(counts.size() * length);
  for (int64_t row = 0; row < std::ssize(counts); ++row) {
    std::vector<std::array<Float, 4>> taken;
    for (int64_t i = 0; i < std::min(counts[row], length) && std::ssize(taken) < limit; ++i) {
      std::array<Float, 4> box{};
      std::copy_n(&corners[(row * length + i) * 4], 4, box.begin());
      const auto covers = [&](const auto& other) { return intersection_over_union(box, other) > overlap; };
      if (std::ranges::any_of(taken, covers)) continue;
      taken.push_back(box);
      is_taken[row * length + i] = 1;
    }
  }
  return Array::of(DType::boolean, in.result_shape(), is_taken);
}

}  // namespace

TensorType Suppress::infer(Inference& in) {
  in.expect_operands(4);
  const TensorType& boxes = in[0];
  if ((boxes.dtype != DType::f32 && boxes.dtype != DType::f64) || boxes.rank() != 3 || boxes.shape[2] != 4)
    fail("expected boxes of f32 or f64 [rows,boxes,4]");
  if (in[1] != TensorType{DType::i64, {boxes.shape[0]}}) fail("expected an i64 count for each row");
  if (in[2] != TensorType{DType::i64, {}}) fail("expected one i64 as the limit");
  if (in[3] != TensorType{boxes.dtype, {}}) fail("expected one {} as the overlap", boxes.dtype);
  return {DType::boolean, {boxes.shape[0], boxes.shape[1]}};
}

Array Suppress::evaluate(const Evaluation& in) {
  return in[0].dtype() == DType::f64 ? suppress<double>(in) : suppress<float>(in);
}

}  // namespace kiln
