#include "kiln/capture/generation/sampling.h"

#include <cmath>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::generation {
namespace {

using namespace ops;

Tensor first_largest(const Tensor& numbers) {
  return amin(where(numbers == amax(numbers), arange(numbers.size(0)), from_dims({numbers.size(0)}, {})));
}

/// Makes zeros of all but the heaviest weights, of which it keeps the fewest whose `worth` adds up to
/// `needed`. It finds the lightest of those bit by bit, which takes less time and memory than sorting would.
Tensor heaviest(const Tensor& weights, const Tensor& worth, const Tensor& needed) {
  constexpr int bits_up_to_one = 30;
  const Tensor bits = bitcast(weights, DType::i32);
  const auto narrow_down = [&](Dim /*trip*/, const Tensors& carried) {
    const Tensor &lightest = carried[0], &step = carried[1], higher = lightest + step;
    return Tensors{where(sum(where(bits >= higher, worth, 0)) >= needed, higher, lightest),
                   right_shift(step, 1)};
  };
  const Tensors start{zeros({}, DType::i32), full({}, 1 << (bits_up_to_one - 1), DType::i32)};
  return where(bits >= repeat(bits_up_to_one, narrow_down, start).front(), weights, 0);
}

Tensor only_if(const Tensor& condition, const std::function<Tensor()>& change, const Tensor& otherwise) {
  return conditional(
             condition, [&] { return Tensors{change()}; }, [&] { return Tensors{otherwise}; })
      .front();
}

}  // namespace

void add_sampling(Capture& capture, Dim vocabulary) {
  const SourceScope scope("sample");
  const Tensor logits = capture.input("logits", DType::f32, {vocabulary}),
               temperature = capture.input("temperature", DType::f32, {}),
               top_k = capture.input("top_k", DType::i64, {}), top_p = capture.input("top_p", DType::f32, {}),
               seed = capture.input("seed", DType::i64, {}),
               position = capture.input("position", DType::i64, {});
  require_true((temperature >= 0) & (temperature < INFINITY),
               "the temperature must be finite, and 0 or more");
  require_true(top_k >= 0, "top_k must be 0 or more");
  require_true((top_p > 0) & (top_p <= 1), "top_p must be above 0 and at most 1");
  const Tensor largest = amax(logits);
  require_true(abs(largest) < INFINITY, "the largest logit must be a finite number");

  // As in transformers, top_p is a share of what top_k has left.
  const auto draw = [&] {
    const Tensor all = exp((logits - largest) / temperature);
    const Tensor some =
        only_if(top_k > 0, [&] { return heaviest(all, ones({}), cast(top_k, DType::f32)); }, all);
    const Tensor kept = only_if(top_p < 1, [&] { return heaviest(some, some, top_p * sum(some)); }, some);
    // Of exponential waiting times, each is the shortest with a probability in proportion to its rate.
    const Tensor key = random_key(cast(random_bits(random_key(seed), {}), DType::i64) + position);
    return Tensors{first_largest(kept / -log(random_uniform(key, {vocabulary})))};
  };
  const Tensor token =
      conditional(temperature > 0, draw, [&] { return Tensors{first_largest(logits)}; }).front();
  capture.end_entry({"sample", Tensors{logits, temperature, top_k, top_p, seed, position},
                     std::vector<Output>{{"token", token}}});
}

}  // namespace kiln::generation
