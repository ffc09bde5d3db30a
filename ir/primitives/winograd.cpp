#include "kiln/ir/primitives/winograd.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln {
namespace {

/// Where the polynomials are evaluated, beside infinity. Pairs of opposite sign share most of their
/// arithmetic, and for m = 4 these give about a third of the rounding error of the usual 1 and 2.
std::vector<double> interpolation_points(int64_t tile, DType dtype) {
  if (is_integer(dtype)) return {0, 1, -1, 2, -2};
  if (tile == 2) return {0, 1, -1};
  if (tile == 3) return {0, 1, -1, 0.5};
  return {0, 0.625, -0.625, 1.5, -1.5};
}

/// The coefficients, lowest first, of the product of (x - point) over all points but the one at `skipped`.
std::vector<double> vanishing_polynomial(const std::vector<double>& points, size_t skipped) {
  std::vector<double> coefficients(points.size() + 1);
  coefficients[0] = 1;
  for (size_t i = 0; i < points.size(); ++i)
    for (size_t power = points.size() + 1; i != skipped && power-- > 0;)
      coefficients[power] = (power > 0 ? coefficients[power - 1] : 0) - points[i] * coefficients[power];
  return coefficients;
}

/// The matrix that applies `a` to the rows, and `b` to the columns, of a flattened patch.
Matrix kronecker(const Matrix& a, const Matrix& b) {
  Matrix result;
  for (const auto& a_row : a)
    for (const auto& b_row : b) {
      std::vector<double>& row = result.emplace_back();
      for (const double x : a_row)
        for (const double y : b_row) row.push_back(x * y);
    }
  return result;
}

Matrix on_patches(Matrix WinogradTransforms::* transform, const Ints& tile, DType dtype) {
  return kronecker(WinogradTransforms(tile[0], dtype).*transform,
                   WinogradTransforms(tile[1], dtype).*transform);
}

void expect_tile(const Ints& tile) {
  if (tile.size() != 2 || std::ranges::min(tile) < 2 || std::ranges::max(tile) > 4)
    fail("expected two tile sizes from 2 to 4");
}

/// There is one operand of any float type or of `integers`, or there are `with_marks` of f32.
void expect_operands(const Inference& in, size_t with_marks, std::optional<DType> integers, const Ints& tile,
                     int64_t rank) {
  if (in.operands.size() == 1 && in[0].dtype == integers) {
    if (in[0].rank() != rank || tile != Ints{4, 4})
      fail("expected an operand of rank {}, and tiles of 4", rank);
    return;
  }
  if (in.operands.size() != with_marks) in.expect_operands(1);
  in.expect_float(0);
  for (size_t i = 0; in.operands.size() == with_marks && i < with_marks; ++i)
    if (in[i].dtype != DType::f32 && !(in[i].dtype == DType::f16 && i == 1 && with_marks == 3))
      fail("expected f32, got {}", in[i].dtype);
  if (in[0].rank() != rank) fail("expected an operand of rank {}", rank);
  expect_tile(tile);
}

/// Calls `visit(tile number, position in the patch, pixel number)` for each pixel of each patch that lies
/// inside an image of shape [batch, height, width].
template <class Visit>
void for_each_patch_pixel(const Ints& image, const Ints& tiles, const Ints& step, const Ints& patch,
                          const Ints& padding, const Visit& visit) {
  const Ints extents{image[0], tiles[0], tiles[1], patch[0], patch[1]};
  Ints at(extents.size());
  for (int64_t n = 0; n < product(extents); ++n, next_index(at, extents)) {
    const int64_t y = at[1] * step[0] + at[3] - padding[0], x = at[2] * step[1] + at[4] - padding[1];
    if (y >= 0 && y < image[1] && x >= 0 && x < image[2])
      visit(n / product(patch), n % product(patch), (at[0] * image[1] + y) * image[2] + x);
  }
}

bool is_long(double number, int last_bits) {
  return (std::bit_cast<int32_t>(static_cast<float>(number)) & last_bits) != 0;
}

std::vector<bool> marked_patches(const WinogradInput& op, const Evaluation& in) {
  const Ints &shape = in[0].shape(), tiles = in.value_of(op.tiles), padding = in.value_of(op.pad_before);
  const std::vector<double> x = in[0].values<double>(), gains = in[1].values<double>();
  struct Summary {
    std::array<double, WinogradInput::channel_groups> groups{};
    bool has_nonzero = false, has_long = false;

    double energy() const { return std::reduce(groups.begin(), groups.end()); }
  };
  std::vector<Summary> pixels(product(part(shape, 0, 3))), patches(in.result_shape()[0]);
  for (size_t i = 0; i < x.size(); ++i) {
    Summary& pixel = pixels[i / gains.size()];
    const size_t channel = i % gains.size();
    pixel.groups[channel % pixel.groups.size()] +=
        static_cast<float>(x[i] * x[i]) * std::pow(gains[channel], 2);
    pixel.has_nonzero |= x[i] != 0;
    pixel.has_long |= is_long(x[i], op.last_bits());
  }
  for_each_patch_pixel(shape, tiles, op.tile, {op.tile[0] + 2, op.tile[1] + 2}, padding,
                       [&](int64_t patch, int64_t /*position*/, int64_t pixel) {
                         auto& groups = patches[patch].groups;
                         std::ranges::transform(groups, pixels[pixel].groups, groups.begin(), std::plus{});
                         patches[patch].has_nonzero |= pixels[pixel].has_nonzero;
                       });
  std::vector<bool> marked(patches.size());
  Ints at(3);
  for (size_t patch = 0; patch < patches.size(); ++patch, next_index(at, joined({shape[0]}, tiles))) {
    const auto nearest = [&](int axis, int64_t step) {
      return std::clamp<int64_t>(at[axis + 1] * op.tile[axis] + step - padding[axis], 0, shape[axis + 1] - 1);
    };
    const auto energy = static_cast<float>(patches[patch].energy() + WinogradInput::least_energy);
    const auto is_drowned = [&](double group) {
      return group > WinogradInput::least_energy && group * WinogradInput::most_group_ratio < energy;
    };
    const auto vouches = [&](std::pair<int64_t, int64_t> place) {
      const Summary& witness =
          pixels[(at[0] * shape[1] + nearest(0, place.first)) * shape[2] + nearest(1, place.second)];
      return witness.has_long && energy < witness.energy() * WinogradInput::most_energy_ratio;
    };
    marked[patch] = patches[patch].has_nonzero && (!std::ranges::all_of(op.witnesses(), vouches) ||
                                                   std::ranges::any_of(patches[patch].groups, is_drowned));
  }
  return marked;
}

std::vector<double> convolve_directly(const WinogradOutput& op, const Evaluation& in) {
  const Conv conv{{{3, 3}, {1, 1}, {1, 1}, op.pad_before, {}}};
  const Array filter =
      read_strided(in[1], Strides::of(IndexMap::dense(in[1].type().shape).transposed({1, 2, 0, 3})));
  return conv.evaluate({{in[2], filter}, in.results, in.environment}).values<double>();
}

}  // namespace

WinogradTransforms::WinogradTransforms(int64_t tile, DType dtype) : output(tile) {
  const std::vector<double> points = interpolation_points(tile, dtype);
  // For integers, part of the factor goes to the output, or the filter's last point would not fit 16 bits.
  const double factor = is_integer(dtype) ? 24 : 1, of_last_output = is_integer(dtype) ? 4 : 1;
  for (size_t i = 0; i < points.size(); ++i) {
    double scale = 1;
    for (const double other : points) scale *= other == points[i] ? 1 : points[i] - other;
    input.push_back(vanishing_polynomial(points, i));
    filter.push_back({factor / scale, factor * points[i] / scale, factor * points[i] * points[i] / scale});
    for (int64_t row = 0; row < tile; ++row) output[row].push_back(std::pow(points[i], row));
  }
  input.push_back(vanishing_polynomial(points, points.size()));
  filter.push_back({0, 0, factor / of_last_output});
  for (int64_t row = 0; row < tile; ++row) output[row].push_back(row == tile - 1 ? of_last_output : 0);
}

TensorType WinogradInput::infer(Inference& in) const {
  expect_operands(in, 2, DType::u8, tile, 4);
  if (pad_before.size() != 2 || tiles.size() != 2) fail("expected padding and tiles for two axes");
  if (in.operands.size() == 2) {
    in.require_equal(in[1].shape, {in[0].shape[3]}, "there must be a weight for each channel");
    in.require_at_most(1, in[0].shape[3], "there must be a channel to mark");
  }
  return {is_float(in[0].dtype) ? in[0].dtype : DType::i16,
          {in[0].shape[0] * product(tiles), winograd_points(tile), in[0].shape[3]}};
}

Array WinogradInput::evaluate(const Evaluation& in) const {
  const Matrix transform = on_patches(&WinogradTransforms::input, tile, in[0].dtype());
  const std::vector<double> x = in[0].values<double>();
  const int64_t channels = in[0].shape()[3], points = winograd_points(tile);
  std::vector<double> y(product(in.result_shape()));
  for_each_patch_pixel(in[0].shape(), in.value_of(tiles), tile, {tile[0] + 2, tile[1] + 2},
                       in.value_of(pad_before), [&](int64_t patch, int64_t position, int64_t pixel) {
                         for (int64_t point = 0; point < points; ++point)
                           for (int64_t c = 0; c < channels; ++c)
                             y[(patch * points + point) * channels + c] +=
                                 transform[point][position] * x[pixel * channels + c];
                       });
  if (in.operands.size() == 2)
    for (int64_t patch = 0; const bool is_marked : marked_patches(*this, in)) {
      if (is_marked) y[patch * points * channels] = NAN;
      ++patch;
    }
  return Array::of(in.results[0].dtype, in.result_shape(), y);
}

std::vector<std::pair<int64_t, int64_t>> WinogradInput::witnesses() const {
  // Window `i` holds the pixels from `i` to `i + 2`.
  const auto along = [](int64_t windows) { return windows == 4 ? Ints{0, 3} : Ints{2}; };
  std::vector<std::pair<int64_t, int64_t>> places;
  for (const int64_t y : along(tile[0]))
    for (const int64_t x : along(tile[1])) places.emplace_back(y, x);
  // An outlier must not be its own only witness: a tap that is small or zero would get its rounding error.
  if (places.size() == 1) places.emplace_back(0, 0);
  return places;
}

TensorType WinogradFilter::infer(Inference& in) const {
  expect_operands(in, 1, std::nullopt, tile, 5);
  const Shape& shape = in[0].shape;
  if (part(shape, 2) != Shape{3, 3, panel_width}) fail("expected the panels of a 3x3 filter");
  in.require_at_most(1, shape[1], "there must be an input to mark");
  return {DType::f32, {winograd_points(tile), shape[0], shape[1], panel_width}};
}

Array WinogradFilter::evaluate(const Evaluation& in) const {
  const Matrix transform = on_patches(&WinogradTransforms::filter, tile, in[0].dtype());
  const int64_t panels = in[0].shape()[0], inputs = in[0].shape()[1];
  Array result = in.new_result();
  std::vector<double> weights(inputs * winograd_taps * panel_width), transformed(inputs * panel_width);
  for (int64_t panel = 0; panel < panels; ++panel) {
    in[0].read<double>(panel * std::ssize(weights), weights);
    const std::vector<bool> marked = marked_columns(weights);
    for (int64_t point = 0; point < std::ssize(transform); ++point) {
      for (int64_t input = 0; input < inputs; ++input) {
        std::array<double, panel_width> sums{};
        for (int64_t tap = 0; tap < winograd_taps; ++tap)
          if (const double factor = transform[point][tap]; factor != 0)
            std::transform(sums.begin(), sums.end(), &weights[(input * winograd_taps + tap) * panel_width],
                           sums.begin(), [&](double sum, double weight) { return sum + factor * weight; });
        std::ranges::copy(sums, &transformed[input * panel_width]);
      }
      for (int64_t column = 0; point == 0 && column < panel_width; ++column)
        if (marked[column]) transformed[column] = NAN;
      result.write<double>((point * panels + panel) * std::ssize(transformed), transformed);
    }
  }
  return result;
}

std::vector<bool> WinogradFilter::marked_columns(std::span<const double> panel) {
  struct Summary {
    double magnitude = 0, largest = 0, zeros = 0;
    std::array<double, winograd_taps> long_magnitudes{};
  };
  std::array<Summary, panel_width> columns;
  for (size_t i = 0; i < panel.size(); ++i) {
    Summary& column = columns[i % panel_width];
    column.magnitude += std::abs(panel[i]);
    column.largest = std::max(column.largest, std::abs(panel[i]));
    column.zeros += panel[i] == 0;
    if (is_long(panel[i], last_bits))
      column.long_magnitudes[i / panel_width % winograd_taps] += std::abs(panel[i]);
  }
  std::vector<bool> marked;
  for (const auto& [magnitude, largest, zeros, long_magnitudes] : columns) {
    const double weakest = std::ranges::min(long_magnitudes);
    const bool is_even = magnitude < std::min(weakest * most_magnitude_ratio, most_magnitude) &&
                         largest < weakest * most_weight_ratio;
    marked.push_back(magnitude != 0 && !(is_even && zeros * panel_width <= most_zeros * panel.size()));
  }
  return marked;
}

TensorType WinogradProduct::infer(Inference& in) const {
  in.expect_operands(2);
  expect_tile(tile);
  const bool has_floats =
      in[0].dtype == DType::f32 && (in[1].dtype == DType::f32 || in[1].dtype == DType::f16);
  const bool has_integers = in[0].dtype == DType::i16 && in[1].dtype == DType::i8 && tile == Ints{4, 4};
  if (in[0].rank() != 3 || !(has_floats || has_integers))
    fail("expected patches of rank 3: f32 with a filter of f32 or f16, or i16 with one of i8 and tiles of 4");
  in.require_at_most(1, in[0].shape[2], "there must be an input");
  in.require_at_most(0, columns, "the columns must not be negative");
  in.require_equal(in[0].shape[1], winograd_points(tile), "the patches must fit the tile");
  in.require_equal(in[1].shape, {ceil_div(columns, panel_width), in[0].shape[2], 3, 3, panel_width},
                   "expected the panels of a 3x3 filter");
  return {has_floats ? DType::f32 : DType::i32, {in[0].shape[0], in[0].shape[1], columns}};
}

Array WinogradProduct::evaluate(const Evaluation& in) const {
  const Matrix transform = on_patches(&WinogradTransforms::filter, tile, in[1].dtype());
  const std::vector<double> x = in[0].values<double>(), taps = in[1].values<double>();
  const int64_t points = in[0].shape()[1], inputs = in[0].shape()[2], width = in.result_shape()[2];
  std::vector<double> y(product(in.result_shape())), weights(inputs);
  for (int64_t column = 0; column < width; ++column)
    for (int64_t point = 0; point < points; ++point) {
      const int64_t first =
          column / panel_width * inputs * winograd_taps * panel_width + column % panel_width;
      std::ranges::fill(weights, 0);
      for (int64_t i = 0; i < inputs * winograd_taps; ++i)
        if (const double factor = transform[point][i % winograd_taps]; factor != 0)
          weights[i / winograd_taps] += factor * taps[first + i * panel_width];
      for (int64_t row = point; row < in[0].shape()[0] * points; row += points)
        y[row * width + column] =
            std::inner_product(weights.begin(), weights.end(), x.begin() + row * inputs, 0.0);
    }
  if (is_integer(in[0].dtype()))
    for (double& sum : y) sum = static_cast<int32_t>(static_cast<int64_t>(sum));
  return Array::of(in.results[0].dtype, in.result_shape(), y);
}

TensorType WinogradOutput::infer(Inference& in) const {
  expect_operands(in, 3, DType::i32, tile, 3);
  if (positions.size() != 3) fail("expected a batch, a height and a width");
  in.require_equal(part(in[0].shape, 0, 2), {positions[0] * product(tiles()), winograd_points(tile)},
                   "the tiles must cover the result");
  if (in.operands.size() == 3) {
    if (in[2].rank() != 4 || pad_before.size() != 2) fail("expected an image, and its padding for two axes");
    in.require_equal(in[2].shape[0], positions[0], "there must be a result for each image");
    in.require_equal(in[1].shape, {in[2].shape[3], 3, 3, in[0].shape[2]}, "the filter must fit the channels");
  }
  return {in[0].dtype, joined(positions, {in[0].shape[2]})};
}

Array WinogradOutput::evaluate(const Evaluation& in) const {
  const Matrix transform = on_patches(&WinogradTransforms::output, tile, in[0].dtype());
  const std::vector<double> x = in[0].values<double>();
  const int64_t channels = in[0].shape()[2], points = winograd_points(tile);
  std::vector<double> y(product(in.result_shape()));
  for_each_patch_pixel(in.result_shape(), in.value_of(tiles()), tile, tile, {0, 0},
                       [&](int64_t patch, int64_t position, int64_t pixel) {
                         for (int64_t point = 0; point < points; ++point)
                           for (int64_t c = 0; c < channels; ++c)
                             y[pixel * channels + c] +=
                                 transform[position][point] * x[(patch * points + point) * channels + c];
                       });
  for (size_t i = 0; is_integer(in[0].dtype()) && i < y.size(); ++i) {
    const uint32_t wrapped =
        static_cast<uint32_t>(static_cast<int64_t>(y[i])) * WinogradTransforms::inverse_of_nine;
    y[i] = static_cast<int32_t>(wrapped) >> WinogradTransforms::excess_bits;
  }
  if (in.operands.size() == 3 && std::ranges::any_of(y, [](double number) { return std::isnan(number); }))
    std::ranges::transform(y, convolve_directly(*this, in), y.begin(),
                           [](double fast, double direct) { return std::isnan(fast) ? direct : fast; });
  return Array::of(in[0].dtype(), in.result_shape(), y);
}

}  // namespace kiln
