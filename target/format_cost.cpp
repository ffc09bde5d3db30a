#include "kiln/target/format_cost.h"

#include <algorithm>
#include <cmath>

#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/support/block_formats.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

constexpr double vectors_per_cycle = 2;

double bytes_of_a_number(DType format) {
  return static_cast<double>(size_of(format)) / (is_block(format) ? block_format(format).numbers : 1);
}

/// Two things that overlap, but never wholly.
double side_by_side(double a, double b) { return std::max(a, b) + std::min(a, b) / 4; }

}  // namespace

std::vector<FormatCosts> FormatCosts::for_each(const Targets& targets, int64_t weight_bytes) {
  std::vector<FormatCosts> all;
  for (const Cpu* cpu : targets.cpus()) all.push_back({*cpu, weight_bytes});
  if (targets.has_gpus()) all.push_back({});
  return all;
}

// Whole kernels were timed on Zen 3 and Zen 5. Arm's figures follow from its instructions alone.
FormatCosts::FormatCosts(const Cpu& cpu, int64_t weight_bytes)
    : cpu_(&cpu),
      lanes_(cpu.lanes(DType::f32)),
      weight_bytes_per_cycle_(weight_bytes <= cpu.l2_bytes ? 48
                              : weight_bytes <= 16 << 20   ? 20
                                                           : 8),
      bytes_per_cycle_(24),
      launch_(600) {
  const ProductInstruction of_i16 = *cpu.product_of(DType::i16, DType::i16);
  const bool has_dot_products =
      std::ranges::any_of(cpu.products, [](const auto& each) { return each.depth >= 4; });
  const bool multiplies_pairs = of_i16.depth == 2;
  speeds_ = {.i16 = !multiplies_pairs    ? 0.9
                    : of_i16.accumulates ? 1.9
                                         : 1.55,
             .bf16 = cpu.product_of(DType::bf16, DType::bf16) ? 1.2 : 0.95,
             .bytes = has_dot_products   ? 3.6
                      : multiplies_pairs ? 1.7
                                         : 0.8,
             .blocks_of_bytes = has_dot_products   ? 1.6
                                : multiplies_pairs ? 1.1
                                                   : 0.7,
             .smaller_blocks = has_dot_products   ? 1.6
                               : multiplies_pairs ? 1.4
                                                  : 0.7};
}

double FormatCosts::speed_of(DType format) const {
  switch (format) {
    case DType::f32: return 1;
    case DType::i16: return speeds_.i16;
    case DType::bf16: return speeds_.bf16;
    case DType::i8: return speeds_.bytes;
    case DType::q8_0: return speeds_.blocks_of_bytes;
    default: return speeds_.smaller_blocks;
  }
}

double FormatCosts::rounding(DType format, bool has_fixed_steps, double rows, double depth) const {
  const double numbers = rows * depth;
  if (format == DType::f32 || (format == DType::i16 && !cpu_)) return 0;
  // These two are usually part of the kernel before.
  if (format == DType::bf16 || has_fixed_steps) return 2 * numbers / lanes_;
  const double launches = !cpu_ && format == DType::i8 ? 4 : 1, for_each_row = cpu_ ? 14 : 0;
  return launches * (launch_ + 3 * numbers / bytes_per_cycle_) +
         (format == DType::i16 ? 1.5 : 3) * numbers / lanes_ + for_each_row * rows;
}

double FormatCosts::of_product(const Node& node, const Sizes& size, DType format,
                               bool has_fixed_steps) const {
  if (node.as<Attention>()) return of_attention(node, size, format);
  const Conv* conv = node.as<Conv>();
  const Shape &result = node.result()->shape(), &weights = node.operand(1)->shape();
  if (conv && conv->is_depthwise(weights)) return of_depthwise(node, size, format);
  const double columns = size(result.back());
  double rows = size(product(part(result, 0, -1))), depth = size(product(part(weights, conv ? 0 : -2, -1)));
  double matrices = conv || node.operand(1)->made_by<Broadcast>() ? 1 : size(product(part(weights, 0, -2)));
  double transforming = 0;
  const bool may_transform = cpu_ && conv && conv->groups == 1 && suits_winograd(conv->window) &&
                             is_static(weights) && (format == DType::f32 || format == DType::i16);
  if (const auto tile =
          may_transform ? choose_winograd_tile(result, weights[2].constant(), FilterKind::constant, Targets())
                        : std::nullopt) {
    matrices = static_cast<double>(winograd_points(*tile));
    rows = matrices * size(result[0] * ceil_div(result[1], (*tile)[0]) * ceil_div(result[2], (*tile)[1]));
    depth /= winograd_taps;
    transforming = 2 * launch_ + 4 * rows * (depth + columns) / lanes_;
  }
  // A vector of columns takes as long whether or not it is full.
  const double vectors = cpu_ ? std::ceil(columns / lanes_) : columns / lanes_;
  const double computing = rows * vectors * depth / (vectors_per_cycle * speed_of(format));
  const double reading = matrices * depth * columns * bytes_of_a_number(format) / weight_bytes_per_cycle_;
  const double finishing = rows * vectors * (format == DType::f32 || format == DType::bf16 ? 2 : 3);
  const bool rounds_pixels = conv && (format == DType::bf16 || has_fixed_steps);
  return launch_ + transforming + finishing + side_by_side(computing, reading) +
         rounding(format, has_fixed_steps,
                  rounds_pixels ? size(node.operand(0)->type().elements()) / depth : rows, depth);
}

double FormatCosts::of_attention(const Node& node, const Sizes& size, DType format) const {
  const Shape& keys = node.operand(1)->shape();
  const double queries = size(product(part(node.result()->shape(), 0, -1))),
               scores = queries * size(keys.end()[-2]);
  const double widths = size(keys.back() + node.result()->shape().back());
  const bool rounds = format == DType::i16 && cpu_ && speeds_.i16 > 1;
  const double for_each_score = widths / (vectors_per_cycle * (rounds ? speeds_.i16 : 1)) + (rounds ? 12 : 9);
  const double rows = queries + size(product(part(keys, 0, -1)));
  return launch_ + (scores * for_each_score + rows * widths * (rounds ? 5 : 2)) / lanes_;
}

/// Bytes save only traffic, and only where a tensor does not fit the caches.
double FormatCosts::of_depthwise(const Node& node, const Sizes& size, DType format) const {
  const double inputs = size(node.operand(0)->type().elements());
  const double computing = size(node.arithmetic().multiply_adds) / lanes_ * (format == DType::f32 ? 1 : 1.7);
  const double bytes = 2 * inputs * bytes_of_a_number(format),
               per_cycle = bytes > 16 << 20 ? weight_bytes_per_cycle_ : bytes_per_cycle_;
  return launch_ + side_by_side(computing, bytes / per_cycle) + rounding(format, true, inputs, 1);
}

double FormatCosts::of_other(const Node& node, const Sizes& size) const {
  if (const auto* elementwise = node.as<Elementwise>())
    return size(node.result()->type().elements()) * info(elementwise->fn).cost / (vectors_per_cycle * lanes_);
  if (!is_anchor(node.op())) return 0;
  return launch_ + side_by_side(size(node.arithmetic().flops()) / (vectors_per_cycle * lanes_),
                                size(node.operand(0)->type().bytes() + node.result()->type().bytes()) /
                                    bytes_per_cycle_);
}

}  // namespace kiln
