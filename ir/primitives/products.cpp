#include "kiln/ir/primitives/products.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kiln/ir/data/add_multiple.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln {
namespace {

/// Of the first `count` operands.
void expect_matrices(Inference& in, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (in[i].rank() < 2) fail("expected matrices");
    const bool is_wider_bias = i >= 3 && in[i].dtype == DType::f32 && is_half(in[0].dtype);
    if (!is_wider_bias) in.expect_same_dtype(0, i);
    in.require_equal(part(in[0].shape, 0, -2), part(in[i].shape, 0, -2), "the batch axes must match");
  }
}

Dim rows(const TensorType& matrix) { return matrix.shape[matrix.rank() - 2]; }
Dim columns(const TensorType& matrix) { return matrix.shape.back(); }
int64_t rows(const Array& matrix) { return rows(matrix.type()).constant(); }
int64_t columns(const Array& matrix) { return matrix.shape().back(); }

template <class T>
T element(const Array& array, int64_t position) {
  T value{};
  array.read<T>(position, {&value, 1});
  return value;
}

}  // namespace

TensorType Matmul::infer(Inference& in) const {
  in.expect_operands(2);
  expect_matrices(in, 2);
  if (in[0].dtype == DType::boolean) fail("not defined for bool");
  in.require_equal(columns(in[0]), rows(in[1]), "the inner sizes must match");
  return {in[0].dtype, joined(part(in[0].shape, 0, -1), {columns(in[1])})};
}

Array Matmul::evaluate(const Evaluation& in) const {
  const int64_t m = rows(in[0]), k = columns(in[0]), n = columns(in[1]);
  // Unsigned arithmetic wraps to the same bits as signed.
  const auto multiply = [&]<class T>(T) {
    const std::vector<T> a = in[0].values<T>(), b = in[1].values<T>();
    Array result = in.new_result();
    for (int64_t row = 0; row * n < result.size(); ++row) {
      std::vector<T> sums(n);
      for (int64_t i = 0; i < k; ++i)
        add_multiple(sums.data(), a[row * k + i], b.data() + (row / m * k + i) * n, n);
      result.write<T>(row * n, sums);
    }
    return result;
  };
  return is_float(in[0].dtype()) ? multiply(double{}) : multiply(uint64_t{});
}

TensorType Attention::infer(Inference& in) const {
  if (std::ssize(in.operands) < 3 + operands_after_biases()) in.expect_operands(3 + operands_after_biases());
  const size_t floats = in.operands.size() - (is_ragged ? 2 : 0);
  expect_matrices(in, floats);
  in.expect_float(0);
  if (window < 0 || (window > 0 && !causal)) fail("a window must be positive, and needs causal attention");
  if (!(softcap >= 0) || std::isinf(softcap)) fail("a soft cap must be positive and finite");
  in.require_equal(columns(in[0]), columns(in[1]), "queries and keys must be equally wide");
  in.require_equal(rows(in[1]), rows(in[2]), "there must be a value for each key");
  for (const TensorType& bias : biases_among(in.operands))
    in.require_equal(part(bias.shape, -2), {rows(in[0]), rows(in[1])},
                     "there must be a bias for each query and key");
  if (has_sinks)
    in.require_equal(part(sinks_among(in.operands).shape, -2), {rows(in[0]), 1},
                     "there must be a sink for each query");
  for (size_t i = floats; i < in.operands.size(); ++i) {
    if (in[i].dtype != DType::i64) fail("expected starts and lengths of i64");
    in.require_equal(in[i].shape, joined(part(in[0].shape, 0, -2), {1, 1}),
                     "there must be a start and a length for each batch");
  }
  return {in[0].dtype, joined(part(in[0].shape, 0, -1), {columns(in[2])})};
}

Array Attention::evaluate(const Evaluation& in) const {
  const int64_t queries = rows(in[0]), keys = rows(in[1]), depth = columns(in[0]), width = columns(in[2]);
  const std::vector<double> q = in[0].values<double>(), k = in[1].values<double>(),
                            v = in[2].values<double>();
  const int64_t last_seen_by_first = causal ? in.value_of(diagonal) : keys;
  const std::vector<Array> biases = biases_among(in.operands);
  Array result = in.new_result();
  for (int64_t row = 0; row * width < result.size(); ++row) {
    const int64_t batch = row / queries, last_seen = row % queries + last_seen_by_first;
    const int64_t start =
        is_ragged ? std::clamp<int64_t>(element<int64_t>(in.operands.end()[-2], batch), 0, keys) : 0;
    const int64_t count =
        is_ragged ? std::clamp<int64_t>(element<int64_t>(in.operands.back(), batch), 0, keys - start) : keys;
    const int64_t first_key = batch * keys + start;
    std::vector<double> weights(count);
    for (int64_t key = 0; key < count; ++key) {
      const double* query = q.data() + row * depth;
      double score =
          scale * std::inner_product(query, query + depth, k.data() + (first_key + key) * depth, 0.0);
      if (softcap > 0) score = softcap * std::tanh(score / softcap);
      // A bias of -1e9 leaves nothing of an f32 score, and models rely on that for rows that are all padding.
      for (const Array& bias : biases) {
        score += element<double>(bias, row * keys + key);
        if (in[0].dtype() != DType::f64) score = static_cast<float>(score);
      }
      const bool is_hidden = key > last_seen || (window > 0 && last_seen - key >= window);
      weights[key] = is_hidden ? -HUGE_VAL : score;
    }
    if (has_sinks) weights.push_back(element<double>(sinks_among(in.operands), row));
    const bool all_masked = std::ranges::all_of(weights, [](double score) { return score == -INFINITY; });
    apply_softmax(weights);
    if (all_masked ? undefined_rows != UndefinedRows::nan
                   : undefined_rows == UndefinedRows::zero && std::isnan(weights[0]))
      continue;
    std::vector<double> sums(width);
    for (int64_t key = 0; key < count; ++key)
      for (int64_t i = 0; i < width; ++i) sums[i] += weights[key] * v[(first_key + key) * width + i];
    result.write<double>(row * width, sums);
  }
  return result;
}

}  // namespace kiln
