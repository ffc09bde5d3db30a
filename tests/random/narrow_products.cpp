#include "kiln/random/narrow_products.h"

#include "kiln/capture/capture.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/round_blocks.h"
#include "kiln/ir/primitives/round_rows.h"
#include "kiln/support/block_formats.h"

namespace kiln::random {
namespace {

using namespace ops;

class NarrowProducts {
 public:
  explicit NarrowProducts(uint64_t seed) : engine_(seed) {}

  Sample make(DType format) {
    return with_runs({block_product(format), outer_product(format), lookup(format), byte_matmul(),
                      byte_conv(), bf16_matmul()});
  }
  Sample make_rounded() {
    return with_runs({rounded_rows(DType::i16), rounded_rows(DType::u8), i16_matmul(), rounded_blocks()});
  }

 private:
  static constexpr int64_t table_rows = 5;

  Sample with_runs(const std::vector<Tensor>& results) {
    std::vector<Output> outputs;
    outputs.reserve(results.size());
    for (const Tensor& result : results) outputs.push_back({fmt::format("y{}", outputs.size()), result});
    capture_.end_entry({.outputs = outputs});
    Sample sample{capture_.finish(), {}};
    for (const int64_t rows : {int64_t{0}, between(1, 2), between(3, 9), between(10, 70)}) {
      std::vector<Array>& inputs = sample.runs.emplace_back();
      for (const Value* input : sample.module.entries[0].graph.inputs())
        inputs.push_back(draw(input->dtype(), evaluate(input->shape(), {{"rows", rows}})));
    }
    return sample;
  }

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool coin() { return between(0, 1) == 1; }

  /// Integers of 64 bits are positions in a table.
  Array draw(DType dtype, const Ints& shape) {
    std::vector<double> values(product(shape));
    for (double& value : values)
      value = is_float(dtype)       ? between(-4000, 4000) / 1024.0
              : dtype == DType::i16 ? between(-3000, 3000)
              : dtype == DType::i64 ? between(0, table_rows - 1)
                                    : between(0, 255) - (dtype == DType::i8 ? 128 : 0);
    return Array::of(dtype, shape, values);
  }

  Tensor input(DType dtype, const Shape& shape) {
    return capture_.input(fmt::format("x{}", inputs_++), dtype, shape);
  }
  Tensor weight(DType dtype, const Ints& shape) {
    return coin() ? constant(draw(dtype, shape)) : input(dtype, to_shape(shape));
  }

  /// [rows, depth], perhaps as a view.
  Tensor matrix(DType dtype, int64_t depth) {
    if (coin()) return input(dtype, {rows_, depth});
    return coin() ? transpose(input(dtype, {depth, rows_}))
                  : narrow(input(dtype, {rows_, depth + 3}), 1, 1, depth);
  }

  Tensor blocks(DType format, int64_t rows) {
    return quantize_blocks(constant(draw(DType::f32, {rows, between(1, 3) * block_format(format).numbers})),
                           format);
  }

  Tensor block_product(DType format) {
    const Tensor weights = blocks(format, between(1, 70)), numbers = dequantize_blocks(weights);
    const Tensor x = matrix(DType::f32, numbers.size(1).constant());
    return (coin() ? quantized_linear(x, weights) : linear(x, numbers)) +
           weight(DType::f32, {weights.size(0).constant()});
  }

  Tensor outer_product(DType format) {
    const int64_t depth = between(1, 40);
    const Tensor numbers = dequantize_blocks(blocks(format, depth)), x = matrix(DType::f32, depth);
    return coin() ? matmul(x, numbers) : matmul(transpose(numbers), transpose(x));
  }

  Tensor lookup(DType format) {
    const Tensor found = embedding(input(DType::i64, {rows_}), dequantize_blocks(blocks(format, table_rows)));
    return coin() ? found : sum(found, 1);
  }

  Tensor centred(const Tensor& bytes) {
    return subtract_zero_point(bytes, coin() ? OptionalTensor(weight(bytes.dtype(), {})) : std::nullopt);
  }
  DType byte_type() { return coin() ? DType::u8 : DType::i8; }

  Tensor byte_matmul() {
    const int64_t depth = between(1, 70);
    const Tensor x = centred(matrix(byte_type(), depth));
    const DType dtype = byte_type();
    return matmul(x, centred(weight(dtype, {depth, between(1, 70)})));
  }

  Tensor byte_conv() {
    const int64_t groups = between(1, 2), channels = between(1, 20), size = between(1, 3),
                  outputs = between(1, 20);
    const Tensor x = centred(input(byte_type(), {rows_, groups * channels, 5, 4}));
    const Tensor filter = centred(weight(byte_type(), {groups * outputs, channels, size, size}));
    return conv(x, filter, {}, {.stride = {between(1, 2)}, .padding = {between(0, 2)}}, groups);
  }

  Tensor bf16_matmul() {
    const int64_t depth = between(1, 70);
    const Tensor x = emit(Widen{}, {matrix(DType::bf16, depth)});
    return matmul(x, emit(Widen{}, {weight(DType::bf16, {depth, between(1, 70)})}));
  }

  /// The squares of bytes add up exactly, in whatever order.
  Tensor rounded_rows(DType to) {
    return emit(RoundRows{to}, {cast(matrix(DType::i8, between(1, 200)), DType::f32)});
  }

  Tensor rounded_blocks() {
    const int64_t depth = between(1, 4) * block_format(RoundBlocks::format).numbers;
    return dequantize_blocks(emit(RoundBlocks{}, {matrix(DType::f32, depth)}));
  }

  Tensor i16_matmul() {
    const int64_t depth = between(1, 70);
    const Tensor x = emit(Widen{}, {matrix(DType::i16, depth)});
    return matmul(x, emit(Widen{}, {weight(DType::i16, {depth, between(1, 70)})}));
  }

  std::mt19937_64 engine_;
  Capture capture_;
  Dim rows_ = Dim::symbol("rows");
  int inputs_ = 0;
};

}  // namespace

Sample make_narrow_products(uint64_t seed) {
  return NarrowProducts(seed).make(
      static_cast<DType>(scalar_dtype_count + seed % (dtype_count - scalar_dtype_count)));
}

Sample make_rounded_rows(uint64_t seed) { return NarrowProducts(seed).make_rounded(); }

}  // namespace kiln::random
