#include "kiln/capture/generation/sampling.h"

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::generation {
namespace {

using namespace ops;

/// The first position at which a running total has passed `share` of the whole. None has a weight of zero.
Tensor position_past(const Tensor& totals, const Tensor& whole, const Tensor& share) {
  return minimum(sum(totals <= whole * share), sum(totals < whole));
}

Tensor last_of(const Tensor& totals) { return select(totals, 0, totals.size(0) - 1); }

/// As transformers does, it cuts to the likeliest `count` first, and then to the fewest that have `top_p` of
/// their weight.
Tensor draw_among_likeliest(const Tensor& weights, const Tensor& count, const Tensor& top_p,
                            const Tensor& share) {
  const auto [likeliest, tokens] = topk(weights, to_size(count, weights.size(0)));
  const Tensor totals = cumsum(cast(likeliest, DType::f64), 0);
  const Tensor kept = take(totals, sum(totals < amax(totals) * cast(minimum(top_p, 1), DType::f64)));
  return take(tokens, position_past(totals, kept, share));
}

Tensor draw_among_all(const Tensor& weights, const Tensor& share) {
  const Tensor totals = cumsum(cast(weights, DType::f64), 0);
  return position_past(totals, last_of(totals), share);
}

}  // namespace

void add_sampling(Capture& capture, Dim vocabulary) {
  const SourceScope scope("sample");
  const Tensor logits = capture.input("logits", DType::f32, {vocabulary}),
               temperature = capture.input("temperature", DType::f32, {}),
               top_k = capture.input("top_k", DType::i64, {}), top_p = capture.input("top_p", DType::f32, {}),
               seed = capture.input("seed", DType::i64, {}),
               position = capture.input("position", DType::i64, {});
  require_true(temperature >= 0, "the temperature must be 0 or more");
  require_true(top_k >= 0, "top_k must be 0 or more");
  require_true((top_p > 0) & (top_p <= 1), "top_p must be above 0 and at most 1");
  const Tensor largest = amax(logits);
  require_true(abs(largest) < INFINITY, "the largest logit must be a finite number");

  const auto draw = [&] {
    const Tensor weights = exp((logits - largest) / temperature), all = from_dims({vocabulary}, {});
    const Tensor key = random_key(cast(random_bits(random_key(seed), {}), DType::i64) + position);
    const Tensor share = random_uniform(key, {}, DType::f64);
    const Tensor count = where(top_k > 0, minimum(top_k, all), all);
    return conditional((top_k > 0) | (top_p < 1),
                       [&] { return Tensors{draw_among_likeliest(weights, count, top_p, share)}; },
                       [&] { return Tensors{draw_among_all(weights, share)}; });
  };
  const auto likeliest = [&] {
    return Tensors{amin(where(logits == largest, arange(vocabulary), from_dims({vocabulary}, {})))};
  };
  const Tensor token = conditional(temperature > 0, draw, likeliest).front();
  capture.end_entry({"sample", Tensors{logits, temperature, top_k, top_p, seed, position},
                     std::vector<Output>{{"token", token}}});
}

}  // namespace kiln::generation
