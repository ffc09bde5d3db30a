// How long a product takes in each format, before it is part of a kernel.
#pragma once

#include "kiln/target/targets.h"

namespace kiln {

/// One level of CPU, or a GPU, in cycles. It errs towards f32, so that what it finds faster is faster.
class FormatCosts {
 public:
  using Sizes = std::function<double(Dim)>;

  /// One for each kind of machine among the targets. The weights of a model with few stay in the cache.
  static std::vector<FormatCosts> for_each(const Targets& targets, int64_t weight_bytes);

  /// Of a matmul, a convolution or an attention, with rounding its input. `format` is f32, i16, bf16, i8 or a
  /// block format. Only bytes may have fixed steps.
  double of_product(const Node& node, const Sizes& size, DType format = DType::f32,
                    bool has_fixed_steps = false) const;
  double of_other(const Node& node, const Sizes& size) const;

 private:
  /// Multiply-adds in a cycle, as multiples of f32's.
  struct Speeds {
    double i16, bf16, bytes, blocks_of_bytes, smaller_blocks;
  };

  FormatCosts(const Cpu& cpu, int64_t weight_bytes);
  /// A GPU of the middle class.
  FormatCosts() = default;

  double speed_of(DType format) const;
  double of_attention(const Node& node, const Sizes& size, DType format) const;
  double of_depthwise(const Node& node, const Sizes& size, DType format) const;
  double rounding(DType format, bool has_fixed_steps, double rows, double depth) const;

  const Cpu* cpu_ = nullptr;
  double lanes_ = 2048, weight_bytes_per_cycle_ = 200, bytes_per_cycle_ = 200, launch_ = 8000;
  Speeds speeds_{1, 1, 1.5, 0.8, 0.8};
};

}  // namespace kiln
