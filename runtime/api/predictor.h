// Tells what a call would need, without a context. Like internal.h, it is only in the static loader.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kiln/runtime.hpp"

namespace kiln::loader {
class Dimensions;
}  // namespace kiln::loader

namespace kiln::runtime {

struct Prediction {
  std::vector<std::vector<int64_t>> output_shapes;  ///< A size that depends on data is -1.
  /// Of the arena and the outputs. The workers' scratch, a pipeline's stages and whatever depends on data
  /// come on top.
  double bytes = 0;
};

/// For one thread at a time. The executable must outlive it.
class Predictor {
 public:
  Predictor(const Executable& executable, size_t entry);
  ~Predictor();

  /// Takes all of the inputs, in order, and reads none of their data. Throws the Error that a run would throw
  /// for their types or shapes.
  Prediction predict(std::span<const TensorView> inputs);

 private:
  const kiln_entry& signature_;
  const std::unique_ptr<loader::Dimensions> dimensions_;
};

}  // namespace kiln::runtime
