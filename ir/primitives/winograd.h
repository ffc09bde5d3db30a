// Winograd's 3x3 convolution F(m, 3). Each (m + 2) x (m + 2) patch of the input is transformed,
// multiplied point by point with the transformed filter, and transformed into m x m outputs.
//
// Each output then carries the rounding errors of its whole patch and of every tap, which is harmless only
// where these are all of about one size and nothing was exact to begin with. The transforms mark any other
// patch or column of the filter with a NaN in its first point. The product carries the NaN to the last
// transform, which computes those outputs directly.
//
// Integers need no marks. A u8 image and an i8 filter are transformed to i16, with tiles of 4, and their i32
// products wrap around on the way to the exact sums.
#pragma once

#include "kiln/ir/primitives/windows.h"

namespace kiln {

using Matrix = std::vector<std::vector<double>>;

/// The one-dimensional transforms: `y = output * ((filter * g) . (input * d))`.
struct WinogradTransforms {
  /// With whole numbers in all three, the result is 24 times too large along each axis: 9 times 2^6 in all.
  static constexpr int excess_bits = 6;
  static constexpr uint32_t inverse_of_nine = 0x38e38e39;  // modulo 2^32
  static constexpr int64_t largest_exact_sum = INT32_MAX >> excess_bits;

  WinogradTransforms(int64_t tile, DType dtype);

  Matrix input;   // (m + 2) x (m + 2)
  Matrix filter;  // (m + 2) x 3
  Matrix output;  // m x (m + 2)
};

/// [batch, height, width, channels] to [batch * tiles..., points, channels]. Outside the input is zero.
///
/// A second operand, the largest weight of each channel, turns marking on. A pixel's energy is the sum of the
/// squares of its channels, each times that weight. A patch that is not all zeros is marked if a witness has
/// too small a share of its energy, or has only short numbers. It is also marked if a few channels have
/// nearly all of the energy: an output may give their pixels no weight, and would still get their rounding
/// errors.
struct WinogradInput {
  /// An even patch has up to 36 times the energy of a pixel. Those of pretrained ResNets stay below 512.
  static constexpr double most_energy_ratio = 2048;
  /// The channels are dealt into this many groups, so that a few outliers cannot be in all of them.
  static constexpr int channel_groups = 4;
  /// The most energy that a patch may have beside that of a group which is not all zeros.
  static constexpr double most_group_ratio = 0x1p16;
  /// A patch counts as having at least this much, so that one whose squares underflow is marked.
  static constexpr double least_energy = 0x1p-110;

  Ints tile;  // m, for each of the two axes
  Shape pad_before;
  Shape tiles;
  bool of_f16 = false;  // the input was widened from f16, and the result will be rounded to it

  /// The bits of an f32 that are clear in masks, counts and other short numbers, whose sums may be exact.
  int last_bits() const { return of_f16 ? 0x7fff : 0xf; }

  static std::string_view name() { return "winograd_input"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = false;
  Attributes attributes() {
    return {{"tile", &tile}, {"pad_before", &pad_before}, {"tiles", &tiles}, {"of_f16", &of_f16}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return a_few_operations_each(in[0], out);
  }

  /// The rows and columns of a few pixels in a patch, of which every window holds one. A witness that lies in
  /// the padding moves to the nearest pixel of the image.
  std::vector<std::pair<int64_t, int64_t>> witnesses() const;
};

/// The panels of an f32 filter, from [panels, inputs, 3, 3, columns] to [points, panels, inputs, columns].
///
/// A column that is not all zeros is marked if it is sparse, or if the long weights of some tap are too small
/// beside all of the column or its largest weight. Whole numbers, masked taps and outliers come to that.
struct WinogradFilter {
  static constexpr double most_zeros = 0.25;
  /// An even column has 9 times the magnitude of a tap. Those of pretrained ResNets stay below 64.
  static constexpr double most_magnitude_ratio = 128;
  /// How many times one weight may be the magnitude of a tap. Those of pretrained ResNets stay below 3.
  static constexpr double most_weight_ratio = 8;
  /// The transform of a larger column could overflow.
  static constexpr double most_magnitude = 0x1p100;
  /// The bits of an f32 that are clear in a short weight, which has 7 digits at most. A bf16 has 8.
  static constexpr int last_bits = 0x1ffff;

  Ints tile;

  static std::string_view name() { return "winograd_filter"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"tile", &tile}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return a_few_operations_each(in[0], out);
  }

  /// Which columns of one panel are marked, given its weights.
  static std::vector<bool> marked_columns(std::span<const double> panel);
};

/// (patches, filter): the products of [patches, points, inputs] with the transformed filter, as [patches,
/// points, columns]. The filter is laid out as for `winograd_filter`, and gets no marks. It is f32 or f16 for
/// patches of f32, and i8 for those of i16.
struct WinogradProduct {
  Ints tile;
  Dim columns;

  static std::string_view name() { return "winograd_product"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"tile", &tile}, {"columns", &columns}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return {.multiply_adds = out.elements() * in[0].shape[2]};
  }
};

/// [batch * tiles..., points, channels] to [positions..., channels], where positions are batch, height,
/// width.
///
/// Two more operands, the filter as f32 or f16 [inputs, 3, 3, channels] and the input, serve for what is
/// marked.
struct WinogradOutput {
  Ints tile;
  Shape positions;
  Shape pad_before;  // of that input

  static std::string_view name() { return "winograd_output"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = false;
  Attributes attributes() {
    return {{"tile", &tile}, {"positions", &positions}, {"pad_before", &pad_before}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return a_few_operations_each(in[0], out);
  }

  Shape tiles() const { return {ceil_div(positions[1], tile[0]), ceil_div(positions[2], tile[1])}; }
};

inline bool suits_winograd(const Window& window) {
  return window.size == Ints{3, 3} && window.strides == Ints{1, 1} && window.dilations == Ints{1, 1};
}
inline constexpr int64_t winograd_taps = 9;
inline int64_t winograd_points(const Ints& tile) { return (tile[0] + 2) * (tile[1] + 2); }

}  // namespace kiln
