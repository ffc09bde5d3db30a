#include "kiln/random/training.h"

#include "kiln/capture/ops.h"
#include "kiln/capture/training/training.h"

namespace kiln::random {

Sample make_training_sample() {
  const auto waves = [](const Ints& shape) {
    std::vector<double> values(product(shape));
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<double>(i * i)) / 8;
    return Array::of(DType::f32, shape, values);
  };
  Capture capture;
  Tensor x = capture.input("x", DType::f32, {Dim::symbol("batch", {1, 4}), 3, 9, 8});
  for (const int64_t outputs : {36, 40}) {
    const Array filter = waves({outputs, x.size(1).constant(), 3, 3});
    const Tensor weight = capture.variable(fmt::format("w{}", outputs), filter).read();
    x = ops::tanh(ops::conv(x, weight, {}, {.padding = {1, 1}}));
  }
  ops::mean(ops::square(ops::softmax(x, 1)));
  return {make_training_step(capture.finish(), {.optimizer = optim::SGD{.lr = 1, .momentum = 0.5}}),
          {{waves({1, 3, 9, 8})}, {waves({3, 3, 9, 8})}}};
}

}  // namespace kiln::random
