// The transforms on either side of Winograd's products. The lanes lie across channels.
//
//   input:   for each vector of channels: transform the patch; then weigh it, and mark it if need be
//   filter:  for each vector of columns: transform and weigh each input's taps; then mark columns
//   output:  for each vector of channels: transform the products unless they are marked; then convolve
//            directly for the vectors that were

#include <algorithm>
#include <cmath>

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/families/tile.h"
#include "kiln/codegen/families/winograd/patch.h"
#include "kiln/ir/primitives/packing.h"

namespace kiln::emit {
namespace {

/// The batch, and the row and column of the first output pixel, of a patch.
Index patch_corner(Expr patch, const Shape& tiles, const Ints& tile) {
  const auto [line, column] = split_index(patch, tiles[1]);
  const auto [batch, row] = split_index(line, tiles[0]);
  return {batch, row * tile[0], column * tile[1]};
}

/// An input and the zeros around it.
class PaddedImage {
 public:
  PaddedImage(const Kernel& kernel, const Value* image, const Shape& pad_before)
      : kernel_(kernel),
        image_(image),
        pad_before_(pad_before),
        zeros_(Pointer::to_zeros(image->dtype(), channels().constant())) {}

  Dim channels() const { return image_.map.shape[3]; }

  /// The channels of a pixel in the patch whose first output is at `corner`.
  Pointer pixel(const Index& corner, Expr y, Expr x) const {
    return at(corner[0], corner[1] - pad_before_[0] + y, corner[2] - pad_before_[1] + x);
  }

  /// Whether that patch lies wholly in the image.
  Expr holds_patch(const Index& corner, const Ints& tile) const {
    const auto holds = [&](int axis) {
      const Expr first = corner[axis + 1] - pad_before_[axis];
      return (first >= 0) & (first + (tile[axis] + 2) <= image_.map.shape[axis + 1]);
    };
    return holds(0) & holds(1);
  }

  /// A pixel of such a patch, at a fixed distance from its first.
  Pointer inner_pixel(const Index& corner, int64_t y, int64_t x) const {
    return kernel_.address(image_, {corner[0], corner[1] - pad_before_[0], corner[2] - pad_before_[1]}) +
           (image_.map.strides[1] * y + image_.map.strides[2] * x);
  }

  /// A pixel of any patch, or for one in the padding the nearest in the image.
  Pointer nearest_pixel(const Index& corner, Expr y, Expr x) const {
    const auto nearest = [&](int axis, Expr step) {
      return lesser(greater(corner[axis + 1] - pad_before_[axis] + step, 0), image_.map.shape[axis + 1] - 1);
    };
    return at(corner[0], nearest(0, y), nearest(1, x));
  }

 private:
  Pointer at(Expr batch, Expr y, Expr x) const {
    return kernel_.address(image_, {batch, y, x})
        .or_else(in_range(y, image_.map.shape[1]) & in_range(x, image_.map.shape[2]), zeros_);
  }

  const Kernel& kernel_;
  StridedOperand image_;
  const Shape& pad_before_;
  Pointer zeros_;
};

Expr is_long(Expr numbers, int last_bits) {
  return not_equal(reinterpret(numbers, DType::i32) & last_bits, 0);
}

/// Finds out whether a patch must be marked.
class PatchGuard {
 public:
  PatchGuard(const Kernel& kernel, const WinogradInput& op, const PaddedImage& image, Index corner, int lanes)
      : op_(op),
        image_(image),
        corner_(std::move(corner)),
        lanes_(lanes),
        gains_(kernel.address(StridedOperand(kernel.anchor().operand(1)))),
        energy_(filled(DType::f32, lanes, WinogradInput::least_energy)) {
    // Starting from the least normal number keeps the sums from slow subnormal ones.
    for (const auto& [y, x] : op.witnesses())
      witnesses_.push_back(
          {y, x, Var(filled(DType::f32, lanes, 0x1p-126)), Var(filled(DType::i32, lanes, 0))});
  }

  /// Sums the energies of the patch and of its witnesses. In the transform's loop, that would cause spills.
  void weigh(const std::vector<Pointer>& pixels, bool is_inner) const {
    std::vector<Pointer> places;
    places.reserve(witnesses_.size());
    for (const Witness& witness : witnesses_)
      places.push_back(is_inner ? pixels[witness.y * (op_.tile[1] + 2) + witness.x]
                                : image_.nearest_pixel(corner_, witness.y, witness.x));
    vector_loop(0, image_.channels(), lanes_, [&](Expr channel, const Lanes& lanes) {
      constexpr size_t chains = 4;
      Exprs squares;
      for (size_t i = 0; i < pixels.size(); ++i) {
        const Expr numbers = (pixels[i] + channel).load(lanes);
        if (i < chains)
          squares.push_back(numbers * numbers);
        else
          squares[i % chains] = multiply_add(numbers, numbers, squares[i % chains]);
      }
      const Expr gains = (gains_ + channel).load(lanes);
      energy_.set(
          multiply_add((squares[0] + squares[1]) + (squares[2] + squares[3]), gains * gains, energy_));
      for (size_t i = 0; i < places.size(); ++i) {
        const Witness& witness = witnesses_[i];
        const Expr numbers = (places[i] + channel).load(lanes), weighted = numbers * gains;
        witness.energy.set(multiply_add(weighted, weighted, witness.energy));
        witness.bits.set(witness.bits | reinterpret(numbers, DType::i32));
      }
    });
  }

  void when_marked(const Block& mark) const {
    const Expr groups = reduce_lanes(energy_, std::plus{}, WinogradInput::channel_groups);
    const Expr energy = reduce_lanes(groups, std::plus{});
    const double of_zeros = WinogradInput::least_energy * lanes_ / WinogradInput::channel_groups;
    Expr all_vouch = ~any((groups > of_zeros) & (groups * WinogradInput::most_group_ratio < energy));
    for (const Witness& witness : witnesses_)
      all_vouch = all_vouch & any(is_long(witness.bits, op_.last_bits())) &
                  (energy < reduce_lanes(witness.energy, std::plus{}) * WinogradInput::most_energy_ratio);
    when(~all_vouch, [&] { when(has_nonzero(), mark); });
  }

 private:
  struct Witness {
    int64_t y, x;
    Var energy, bits;
  };

  Expr has_nonzero() const {
    const Var bits(filled(DType::i32, lanes_, 0));
    loop(0, winograd_points(op_.tile), [&](Expr point) {
      const auto [y, x] = split_index(point, op_.tile[1] + 2);
      const Pointer pixel = image_.pixel(corner_, y, x).as(DType::i32);
      vector_loop(0, image_.channels(), lanes_,
                  [&](Expr channel, const Lanes& lanes) { bits.set(bits | (pixel + channel).load(lanes)); });
    });
    return any(not_equal(reinterpret(bits, DType::f32), 0));
  }

  const WinogradInput& op_;
  const PaddedImage& image_;
  Index corner_;
  int lanes_;
  Pointer gains_;
  Var energy_;
  std::vector<Witness> witnesses_;
};

void emit_transform(Kernel& kernel, const WinogradInput& op, const WinogradSchedule& schedule, Expr patch) {
  const int lane_count = schedule.lanes;
  const PaddedImage image(kernel, kernel.anchor().operand(0), op.pad_before);
  const Index corner = patch_corner(patch, op.tiles, op.tile);
  const int64_t width = op.tile[1] + 2;
  std::optional<PatchGuard> guard;
  if (kernel.anchor().operands().size() == 2) guard.emplace(kernel, op, image, corner, lane_count);

  // Masked stores are slow, so the last vector overlaps the one before. An epilogue might read what that
  // wrote.
  const auto for_each_vector = [&](const std::function<void(Expr, const Lanes&)>& visit) {
    if (!provably_at_most(lane_count, image.channels()) || kernel.body().result != kernel.anchor().result())
      return vector_loop(0, image.channels(), lane_count, visit);
    loop(0, image.channels(), lane_count,
         [&](Expr first) { visit(lesser(first, image.channels() - lane_count), {lane_count}); });
  };
  const auto transform_channels = [&](bool is_inner) {
    std::vector<Pointer> pixels;
    for (int64_t y = 0; y < op.tile[0] + 2; ++y)
      for (int64_t x = 0; x < width; ++x)
        pixels.push_back(is_inner ? image.inner_pixel(corner, y, x) : image.pixel(corner, y, x));
    for_each_vector([&](Expr channel, const Lanes& lanes) {
      transform_patch(
          &WinogradTransforms::input, op.tile, kernel.anchor().result()->dtype(),
          [&](int64_t y, int64_t x) { return (pixels[y * width + x] + channel).load(lanes); },
          [&](int64_t y, int64_t x, Expr value) {
            kernel.finish({{patch, y * width + x, channel}, 2, lanes}, value);
          });
    });
    if (guard) guard->weigh(pixels, is_inner);
  };
  // Most patches need no test for each pixel, which saves about as much as the guard costs.
  kernel.in_whole_rows(patch * winograd_points(op.tile), winograd_points(op.tile), [&] {
    when(
        image.holds_patch(corner, op.tile), [&] { transform_channels(true); },
        [&] { transform_channels(false); });
    if (guard) guard->when_marked([&] { kernel.finish({{patch, 0, 0}}, convert(NAN, DType::f32)); });
  });
}

/// Finds out which of a vector of the filter's columns must be marked.
class ColumnGuard {
 public:
  explicit ColumnGuard(int lanes)
      : magnitude_(filled(DType::f32, lanes, 0)), largest_(magnitude_.get()), zeros_(magnitude_.get()) {
    while (std::ssize(long_magnitudes_) < winograd_taps) long_magnitudes_.emplace_back(magnitude_.get());
  }

  void add(int64_t tap, Expr weights) const {
    magnitude_.set(magnitude_ + abs(weights));
    largest_.set(greater(abs(weights), largest_));
    zeros_.set(select(equal(weights, 0), zeros_ + 1, zeros_));
    const Var& sum = long_magnitudes_[tap];
    sum.set(select(is_long(weights, WinogradFilter::last_bits), sum + abs(weights), sum));
  }

  Expr is_marked(Dim inputs) const {
    Expr weakest = long_magnitudes_.front();
    for (const Var& sum : long_magnitudes_) weakest = lesser(weakest, sum);
    const Expr is_even = (magnitude_ < lesser(weakest * WinogradFilter::most_magnitude_ratio,
                                              WinogradFilter::most_magnitude)) &
                         (largest_ < weakest * WinogradFilter::most_weight_ratio);
    const Expr is_dense = zeros_ <= convert(inputs * winograd_taps, DType::f32) * WinogradFilter::most_zeros;
    return not_equal(magnitude_, 0) & ~(is_even & is_dense);
  }

 private:
  Var magnitude_, largest_, zeros_;
  std::vector<Var> long_magnitudes_;
};

void emit_transform(Kernel& kernel, const WinogradFilter& op, const WinogradSchedule& schedule, Expr panel) {
  const int lanes = schedule.lanes;
  const StridedOperand filter(kernel.anchor().operand(0));
  const Dim inputs = filter.map.shape[1];
  loop(0, panel_width, lanes, [&](Expr column) {
    const ColumnGuard guard(lanes);
    const Var first(filled(DType::f32, lanes, 0));
    loop(0, inputs, [&](Expr input) {
      transform_patch(
          &WinogradTransforms::filter, op.tile, DType::f32,
          [&](int64_t y, int64_t x) {
            const Expr weights = kernel.address(filter, {panel, input, y, x, column}).load({lanes});
            guard.add(y * 3 + x, weights);
            return weights;
          },
          [&](int64_t y, int64_t x, Expr value) {
            if (y == 0 && x == 0) first.set(select(equal(input, 0), value, first));
            kernel.finish({{y * (op.tile[1] + 2) + x, panel, input, column}, 3, {lanes}}, value);
          });
    });
    kernel.finish({{0, panel, 0, column}, 3, {lanes}}, select(guard.is_marked(inputs), NAN, first));
  });
}

/// Gives a vector of channels for each of a tile's pixels in turn.
Pointer convolve_directly(const Kernel& kernel, const WinogradOutput& op, const Index& corner, Expr channel,
                          const WinogradSchedule& schedule) {
  const int lanes = schedule.lanes;
  const StridedOperand filter(kernel.anchor().operand(1));
  const PaddedImage image(kernel, kernel.anchor().operand(2), op.pad_before);
  const auto [panel, column] = split_index(channel, panel_width);
  const int64_t pixels = product(op.tile), together = schedule.direct_pixels;
  const Pointer results = Pointer::on_stack(DType::f32, pixels * lanes);
  loop(0, pixels, together, [&, panel = panel, column = column](Expr first) {
    const TileSums sums(together, 1, [&](int, int) { return filled(DType::f32, lanes, 0); });
    loop(0, winograd_taps, [&](Expr tap) {
      const auto [down, right] = split_index(tap, 3);
      const Pointer weights = kernel.address(filter, {panel, 0, down, right, column});
      std::vector<Pointer> sources;
      for (int64_t i = 0; i < together; ++i) {
        const auto [y, x] = split_index(first + i, op.tile[1]);
        sources.push_back(image.pixel(corner, y + down, x + right));
      }
      loop(0, image.channels(), [&](Expr input) {
        sums.add_product([&](int i) { return sources[i] + input; },
                         [&](int) { return weights + input * filter.map.strides[1]; });
      });
    });
    sums.for_each([&](int i, int, Expr sum) { (results + (first + i) * lanes).store(sum); });
  });
  return results;
}

Expr without_excess(Expr sums) {
  return is_float(sums.dtype())
             ? sums
             : (sums * WinogradTransforms::inverse_of_nine) >> WinogradTransforms::excess_bits;
}

void emit_transform(Kernel& kernel, const WinogradOutput& op, const WinogradSchedule& schedule, Expr patch) {
  const int lane_count = schedule.lanes;
  const StridedOperand products(kernel.anchor().operand(0));
  const Index corner = patch_corner(patch, op.tiles(), op.tile);
  const auto is_inside = [&](int axis, Expr step) {
    const Dim size = op.positions[axis + 1];
    const auto remainder = known_remainder(size, op.tile[axis]);
    return remainder == 0 || (step.known() && *step.known() < remainder.value_or(1))
               ? convert(1, DType::boolean)
               : corner[axis + 1] + step < size;
  };
  const Dim channels = products.map.shape[2];
  const bool has_marks = kernel.anchor().operands().size() > 1;
  const auto read = [&](int64_t point, Expr channel, const Lanes& lanes) {
    return kernel.address(products, {patch, point, channel}).load(lanes);
  };
  const auto write = [&](Expr y, Expr x, Expr channel, const Lanes& lanes, Expr value) {
    when(is_inside(0, y) & is_inside(1, x),
         [&] { kernel.finish({{corner[0], corner[1] + y, corner[2] + x, channel}, 3, lanes}, value); });
  };
  const auto is_marked = [&](Expr channel, const Lanes& lanes) {
    const Expr first = read(0, channel, lanes);
    return has_marks ? any(not_equal(first, first)) : Expr(0);
  };

  const Var skipped(0);
  vector_loop(0, channels, lane_count, [&](Expr channel, const Lanes& lanes) {
    when(
        is_marked(channel, lanes), [&] { skipped.set(1); },
        [&] {
          transform_patch(
              &WinogradTransforms::output, op.tile, kernel.anchor().result()->dtype(),
              [&](int64_t y, int64_t x) { return read(y * (op.tile[1] + 2) + x, channel, lanes); },
              [&](int64_t y, int64_t x, Expr value) { write(y, x, channel, lanes, without_excess(value)); });
        });
  });
  // Within that loop, every patch would pay for the addresses that the fall-back needs.
  when(has_marks ? skipped.get() > 0 : Expr(0), [&] {
    loop(0, channels, lane_count, [&](Expr channel) {
      const Lanes lanes{lane_count, Expr(channels) - channel};
      when(is_marked(channel, lanes), [&] {
        const Pointer results = convolve_directly(kernel, op, corner, channel, schedule);
        loop(0, product(op.tile), [&](Expr pixel) {
          const auto [y, x] = split_index(pixel, op.tile[1]);
          write(y, x, channel, lanes, (results + pixel * lane_count).load({lane_count}));
        });
      });
    });
  });
}

}  // namespace

template <>
void emit_family(Kernel& kernel, const WinogradSchedule& schedule) {
  kernel.for_each_item([&](Expr item) {
    std::visit([&](const auto& op) { emit_transform(kernel, op, schedule, item); }, schedule.transform);
  });
}

}  // namespace kiln::emit
