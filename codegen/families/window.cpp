// Pooling and depthwise convolution. The lanes lie across channels, and neighbouring pixels of a line are
// computed together, so that each input is loaded once for all the windows that hold it.
//
//   for each run of pixels in the item's line, and each vector of channels:
//     for each line of the window that is not padding:
//       for each input pixel that the run's windows hold: add it to the total of each that does
//     for each pixel of the run: apply the epilogue to its total

#include "kiln/codegen/body/reduction.h"
#include "kiln/codegen/families/kernel.h"
#include "kiln/codegen/families/long_sums.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/windows.h"

namespace kiln::emit {
namespace {

/// The view that an input is, or that it is dequantized from with the help of numbers alone.
const Value* stored_leaf(const Value* input) {
  while (!input->made_by<View>()) input = input->operand(0);
  return input;
}

class WindowKernel {
 public:
  WindowKernel(Kernel& kernel, const WindowSchedule& schedule)
      : kernel_(kernel),
        schedule_(schedule),
        pool_(kernel.anchor().as<Pool>()),
        window_(pool_ ? pool_->window : kernel.anchor().as<Conv>()->window),
        stored_(stored_leaf(kernel.anchor().operand(0))),
        input_(stored_),
        shape_(kernel.anchor().result()->shape()),
        line_axis_(std::ssize(window_.size)),
        unrolled_(schedule.unrolled_taps) {}

  void emit() {
    kernel_.for_each_item([&](Expr item) {
      Index index = zero_index(line_axis_ + 2);
      place(index, leading_loops(shape_, line_axis_), item);
      const auto pixels = [&](Expr first, bool at_border) {
        index[line_axis_] = first;
        const Dim width = shape_[line_axis_];
        kernel_.in_whole_rows(item * width + first, lesser(Expr(width) - first, schedule_.pixels), [&] {
          vector_loop(
              0, shape_.back(), schedule_.lanes,
              [&](Expr channel, const Lanes& lanes) {
                index.back() = channel;
                emit_pixels(index, lanes, at_border);
              },
              known_remainder(shape_.back(), schedule_.lanes));
        });
      };
      for_each_run(pixels);
    });
  }

 private:
  /// Splits a line into runs of pixels. With fixed sizes each run at a border is emitted on its own,
  /// which settles now which of its taps lie inside.
  void for_each_run(const std::function<void(Expr first, bool at_border)>& visit) const {
    const int64_t run = schedule_.pixels, stride = window_.strides.back();
    const Dim width = shape_[line_axis_], padding = window_.pad_before.back();
    const Dim extent = (window_.size.back() - 1) * window_.dilations.back() + 1;
    const Dim inside = min(floor_div(input_.map.shape[line_axis_] + padding - extent, stride) + 1, width);
    const Dim begin = ceil_div(padding, stride * run) * run, end = max(floor_div(inside, run) * run, begin);
    if (const Dim border = begin + width - end;
        is_static({begin, end, width}) && border.constant() <= schedule_.most_border_runs * run) {
      for (int64_t first = 0; first < width.constant(); first += run)
        if (first < begin.constant() || first >= end.constant()) visit(first, true);
      return loop(begin, end, run, [&](Expr first) { visit(first, false); });
    }
    loop(0, width, run, [&](Expr first) {
      when((first >= begin) & (first < end), [&] { visit(first, false); }, [&] { visit(first, true); });
    });
  }

  void emit_pixels(const Index& index, const Lanes& lanes, bool at_border) const {
    std::vector<Var> totals;
    totals.reserve(schedule_.pixels);
    for (int pixel = 0; pixel < schedule_.pixels; ++pixel)
      totals.emplace_back(identity_of(pool_ ? pool_->reduction : Reduction::sum,
                                      kernel_.anchor().result()->dtype(), lanes.count));
    Index source = index, taps = zero_index(line_axis_ + 2);
    taps.back() = index.back();
    const bool adds = !pool_ || pool_->reduction == Reduction::sum;
    const LongSums long_sums(totals, adds ? product(window_.size) : 0);
    for_each_tap(0, index, source, taps, [&](int64_t count) {
      accumulate(totals, source, taps, count, lanes, at_border);
      long_sums.count(count);
    });
    long_sums.finish();

    for (int pixel = 0; pixel < schedule_.pixels; ++pixel) {
      Index at = index;
      at[line_axis_] = index[line_axis_] + pixel;
      when(at_border ? at[line_axis_] < shape_[line_axis_] : Expr(1),
           [&] { kernel_.finish({at, line_axis_ + 1, lanes}, totals[pixel]); });
    }
  }

  /// Visits each run of taps that is written out, given its length. It skips lines that lie in the padding.
  void for_each_tap(int64_t axis, const Index& index, Index& source, Index& taps,
                    const std::function<void(int64_t count)>& visit) const {
    const auto go_to = [&](Expr tap) {
      taps[axis] = tap;
      source[axis + 1] =
          index[axis + 1] * window_.strides[axis] - window_.pad_before[axis] + tap * window_.dilations[axis];
    };
    const int64_t size = window_.size[axis];
    if (axis + 1 < line_axis_)
      return loop(0, size, [&](Expr tap) {
        go_to(tap);
        when(in_range(source[axis + 1], input_.map.shape[axis + 1]),
             [&] { for_each_tap(axis + 1, index, source, taps, visit); });
      });
    const auto visit_runs = [&](int64_t begin, int64_t end, int64_t count) {
      loop(begin, end, count, [&](Expr tap) {
        go_to(tap);
        visit(count);
      });
    };
    visit_runs(0, size - size % unrolled_, unrolled_);
    visit_runs(size - size % unrolled_, size, size % unrolled_);
  }

  void accumulate(const std::vector<Var>& totals, const Index& source, const Index& taps, int64_t count,
                  const Lanes& lanes, bool at_border) const {
    Exprs weights;
    std::map<int64_t, std::vector<std::pair<int, int>>> uses;  // of each input pixel: (output pixel, tap)
    for (int tap = 0; tap < count; ++tap) {
      for (int pixel = 0; pixel < schedule_.pixels; ++pixel)
        uses[pixel * window_.strides.back() + tap * window_.dilations.back()].emplace_back(pixel, tap);
      Index at = taps;
      at[line_axis_ - 1] = taps[line_axis_ - 1] + tap;
      if (!pool_)
        weights.push_back(kernel_.evaluate(kernel_.anchor().operand(1), {at, line_axis_ + 1, lanes}));
    }
    const Pointer first = kernel_.address(input_, source);
    for (const auto& use : uses) {
      const Expr is_inside =
          at_border ? in_range(source[line_axis_] + use.first, input_.map.shape[line_axis_]) : Expr(1);
      when(is_inside, [&] {
        const Expr loaded =
            (first + input_.map.strides[line_axis_] * use.first).load(lanes, input_.map.strides.back());
        const Expr x = kernel_.evaluate(kernel_.anchor().operand(0), {source}, {{stored_, loaded}});
        for (const auto& [pixel, tap] : use.second)
          totals[pixel].set(pool_ ? combining(pool_->reduction)(totals[pixel], x)
                                  : multiply_add(x, weights[tap], totals[pixel]));
      });
    }
  }

  Kernel& kernel_;
  const WindowSchedule& schedule_;
  const Pool* pool_;  // null for a convolution
  const Window& window_;
  const Value* stored_;
  StridedOperand input_;
  const Shape& shape_;
  int64_t line_axis_;
  int64_t unrolled_;
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const WindowSchedule& schedule) {
  WindowKernel(kernel, schedule).emit();
}

}  // namespace kiln::emit
