// One quantiser for every block format. It fits a line to each group of numbers, rounds the lines to what
// the block can store, and then gives each number the nearest code.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <ranges>

#include "kiln/ir/data/blocks.h"
#include "kiln/ir/data/half.h"
#include "kiln/ir/primitives/elementwise.h"

namespace kiln {
namespace {

struct Number {
  double value;
  double importance;  // of its error
};
using Numbers = std::span<const Number>;

constexpr int most_numbers = 256, most_groups = 16;

/// A number is `scale * level + offset`.
struct Line {
  double scale = 0;
  double offset = 0;
};

double inverse_or_zero(double x) { return x == 0 ? 0 : 1 / x; }

int nearest_within(double x, int low, int high) {
  return static_cast<int>(std::lround(std::clamp<double>(x, low, high)));
}

class Quantizer {
 public:
  explicit Quantizer(const BlockFormat& format) : format_(format) {
    for (int code = 0; code < 1 << format.codes.bits(); ++code)
      levels_.push_back(format.levels.empty() ? code - format.codes.zero : format.levels[code]);
    std::vector<int> rising(levels_.size());
    std::iota(rising.begin(), rising.end(), 0);
    std::ranges::stable_sort(rising, {}, [&](int code) { return levels_[code]; });
    lowest_ = levels_[rising.front()];
    highest_ = levels_[rising.back()];
    // The midpoint of two levels is a multiple of a half.
    for (int halves = 2 * lowest_, i = 0; halves <= 2 * highest_; ++halves) {
      while (i + 1 < std::ssize(rising) && levels_[rising[i]] + levels_[rising[i + 1]] <= halves) ++i;
      codes_by_halves_.push_back(rising[i]);
    }
  }

  void encode(Numbers numbers, std::byte* block) const {
    if (!std::ranges::all_of(numbers, [](Number x) { return std::isfinite(x.value); }))
      fail("a block cannot hold a NaN or an infinity");
    std::array<Line, most_groups> storage;
    const std::span lines = std::span(storage).first(format_.numbers / format_.group);
    for (size_t g = 0; g < lines.size(); ++g) lines[g] = fit(group(numbers, g));
    if (format_.scales.exists()) {
      write_shared_scales(numbers, lines, block);
    } else {
      lines[0].scale = write_scale(lines[0].scale, block + format_.d);
      if (format_.m) lines[0].offset = write_scale(lines[0].offset, block + *format_.m);
    }
    std::array<int, most_numbers> codes;
    for (int* code = codes.data(); const Line& line : lines) {
      const double inverse = inverse_or_zero(line.scale);
      for (const Number x : group(numbers, &line - lines.data()))
        *code++ = code_of((x.value - line.offset) * inverse);
    }
    write_integers(format_.codes, std::span(codes).first(format_.numbers), block);
  }

 private:
  Numbers group(Numbers numbers, size_t g) const { return numbers.subspan(g * format_.group, format_.group); }

  /// Stores the nearest float of the format's, and gives its value.
  double write_scale(double value, std::byte* bytes) const {
    const auto write = [&](auto stored, double rounded) {
      if (!std::isfinite(rounded))
        fail("its numbers are too large for a block's {} scale", format_.scale_type);
      std::memcpy(bytes, &stored, sizeof stored);
      return rounded;
    };
    const auto single = static_cast<float>(value);
    const Float16 half = Float16::round(value);
    if (format_.scale_type == DType::bf16)
      return write(BFloat16::round(value), BFloat16::round(value).to_double());
    return format_.scale_type == DType::f32 ? write(single, single) : write(half, half.to_double());
  }

  int code_of(double level) const {
    return codes_by_halves_[static_cast<size_t>(2 *
                                                (std::clamp<double>(level, lowest_, highest_) - lowest_))];
  }

  double error_of(Numbers numbers, Line line) const {
    const double inverse = inverse_or_zero(line.scale);
    double error = 0;
    for (const auto [x, importance] : numbers) {
      const double miss = x - line.offset - line.scale * levels_[code_of((x - line.offset) * inverse)];
      error += importance * miss * miss;
    }
    return error;
  }

  /// The least-squares line through the levels that `line` gives, and its error less a constant.
  std::pair<double, Line> refit(Numbers numbers, Line line) const {
    const double inverse = inverse_or_zero(line.scale);
    double n = 0, x = 0, q = 0, xq = 0, qq = 0;
    for (const auto [number, importance] : numbers) {
      const double level = levels_[code_of((number - line.offset) * inverse)];
      n += importance;
      x += importance * number;
      q += importance * level;
      xq += importance * number * level;
      qq += importance * level * level;
    }
    Line best{xq * inverse_or_zero(qq), 0};
    if (format_.m) {
      const double scale = (n * xq - x * q) * inverse_or_zero(n * qq - q * q), offset = (x - scale * q) / n;
      if (offset <= 0 || !format_.minima.exists()) best = {scale, offset};
    }
    return {-best.scale * xq - best.offset * x, best};
  }

  /// Tries to put the extreme numbers a little inside and outside the extreme levels.
  Line fit(Numbers numbers) const {
    const auto [low, high] = std::ranges::minmax(numbers | std::views::transform(&Number::value));
    const double extreme = -low > high ? low : high;
    if (format_.codes.bits() == 8) return {std::abs(extreme) / highest_, 0};
    const double offset = format_.minima.exists() ? std::min(low, 0.0) : low;
    const double step = format_.levels.empty() ? 1 : std::round(-lowest_ / 16.0);
    std::pair<double, Line> best{HUGE_VAL, {}};
    const auto consider = [&](Line line) {
      if (const auto fitted = refit(numbers, line); fitted.first < best.first) best = fitted;
    };
    for (const double slack : {0.0, -0.3, 0.3, -0.6, 0.6, -0.9, 0.9}) {
      consider(format_.m ? Line{(high - offset) / (highest_ + slack), offset}
                         : Line{extreme / (lowest_ + slack * step), 0});
      if (!format_.levels.empty()) consider({extreme / (highest_ + slack * step), 0});
    }
    consider(best.second);
    return best.second;
  }

  /// Rounds the groups' lines to small multiples of `d` and `m`.
  void write_shared_scales(Numbers numbers, std::span<Line> lines, std::byte* block) const {
    const int zero = format_.scales.zero, top = (1 << format_.scales.bits()) - 1 - zero;
    const double steepest = std::ranges::max(lines, {}, [](Line line) { return std::abs(line.scale); }).scale;
    const double d = write_scale(steepest / (zero > 0 ? -zero : top), block + format_.d);
    const double m =
        format_.m ? write_scale(-std::ranges::min(lines, {}, &Line::offset).offset / top, block + *format_.m)
                  : 0;
    const int minimum_reach = format_.m ? 1 : 0;
    std::array<int, most_groups> scales{}, minima{};
    for (size_t g = 0; g < lines.size(); ++g) {
      const int near_scale = nearest_within(lines[g].scale * inverse_or_zero(d), -zero, top);
      const int near_minimum = nearest_within(-lines[g].offset * inverse_or_zero(m), 0, top);
      double least = HUGE_VAL;
      for (int scale = std::max(near_scale - 1, -zero); scale <= std::min(near_scale + 1, top); ++scale)
        for (int minimum = std::max(near_minimum - minimum_reach, 0);
             minimum <= std::min(near_minimum + minimum_reach, top); ++minimum) {
          const Line line{d * scale, -m * minimum};
          if (const double error = error_of(group(numbers, g), line); error < least)
            std::tie(least, lines[g], scales[g], minima[g]) = std::tuple(error, line, scale + zero, minimum);
        }
    }
    write_integers(format_.scales, std::span(scales).first(lines.size()), block);
    write_integers(format_.minima, std::span(minima).first(lines.size()), block);
  }

  const BlockFormat& format_;
  std::vector<int> levels_;  // of each stored code
  int lowest_, highest_;
  std::vector<int> codes_by_halves_;
};

TensorType blocks_for(const TensorType& numbers, DType format) {
  if (!is_block(format)) fail("expected a block format, got {}", format);
  if (!is_float(numbers.dtype) || !fits_blocks(numbers.shape, format))
    fail("{} needs floats in rows of a multiple of {}, got {}", format, block_format(format).numbers,
         numbers);
  return {format, joined(part(numbers.shape, 0, -1),
                         {floor_div(numbers.shape.back(), block_format(format).numbers)})};
}

}  // namespace

Array quantize(const Array& numbers, DType format, const std::optional<Array>& importance) {
  Array blocks(format, evaluate(blocks_for(numbers.type(), format).shape));
  const BlockFormat& layout = block_format(format);
  const Quantizer quantizer(layout);
  const std::vector<double> of_row =
      importance ? importance->values<double>() : std::vector<double>(layout.numbers, 1);
  std::vector<double> values(layout.numbers);
  std::vector<Number> block(layout.numbers);
  for (int64_t i = 0, count = blocks.size(); i < count; ++i) {
    numbers.read<double>(i * layout.numbers, values);
    const double* of_block = &of_row[i * layout.numbers % of_row.size()];
    for (size_t j = 0; j < block.size(); ++j) block[j] = {values[j], of_block[j]};
    quantizer.encode(block, blocks.writable_bytes() + i * layout.bytes);
  }
  return blocks;
}

Literal quantize(const Literal& numbers, DType format, const std::string& source,
                 const std::optional<Array>& importance) {
  const auto recipe = [=] {
    const Array array = numbers.array();
    try {
      return quantize(array, format, importance);
    } catch (const Error& error) {
      fail("{}: cannot quantize {} to {}: {}", source, numbers.type(), format, error.what());
    }
  };
  // No other recipe is a cast to blocks, so this makes the quantisations of one weight equal.
  return {blocks_for(numbers.type(), format), recipe, Cast{format},
          importance ? std::vector<Literal>{numbers, *importance} : std::vector{numbers}};
}

}  // namespace kiln
