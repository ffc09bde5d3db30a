// Non-maximum suppression. The boxes that are taken collect in planes, one for each coordinate and one for
// the areas, so that a candidate meets a whole vector of them at once. Detectors often move each class far
// from the others, so the boxes are kept in strips along the first axis, each wider than any box.
//
//   count the candidates that start in each strip, and give each strip that much room
//   for each box of the item's row:
//     if it is a candidate, compare it with the taken boxes of its strip and both neighbours
//     if none covers it, add it to its strip

#include <cmath>

#include "kiln/codegen/families/kernel.h"

namespace kiln::emit {
namespace {

/// The lower corner, the upper corner and the area.
using Box = Exprs;

Expr intersection_over_union(const Box& a, const Box& b) {
  const auto shared_side = [&](int axis) {
    return greater(lesser(a[2 + axis], b[2 + axis]) - greater(a[axis], b[axis]), 0);
  };
  const Expr shared = shared_side(0) * shared_side(1);
  return shared / (a[4] + b[4] - shared);
}

/// Which strip a box starts in. Boxes that are two strips apart cannot meet.
class Strips {
 public:
  using ReadBox = std::function<Box(Expr position)>;

  Strips(const ReadBox& read, Expr candidates, Expr overlap, const SuppressionSchedule& schedule) {
    const Var lowest(convert(HUGE_VAL, DType::f64)), highest(convert(-HUGE_VAL, DType::f64)),
        widest(convert(0, DType::f64));
    // Below zero, an overlap is exceeded by boxes that do not meet.
    const Var is_usable(overlap >= 0);
    loop(0, candidates, [&](Expr position) {
      const Box box = read(position);
      const Expr start = convert(box[0], DType::f64), width = convert(box[2], DType::f64) - start;
      is_usable.set(is_usable & (abs(start) + abs(width) < HUGE_VAL));
      lowest.set(lesser(start, lowest));
      highest.set(greater(start, highest));
      widest.set(greater(width, widest));
    });
    const Expr most = lesser(candidates / schedule.boxes_for_a_strip + 1, SuppressionSchedule::most_strips);
    constexpr double margin = 1.001;  // for rounding
    const Expr span = highest - lowest, width = greater(widest * margin, span / convert(most, DType::f64));
    const Expr has_several = is_usable & (span > 0) & (span < HUGE_VAL) & (width > 0x1p-1000);
    origin_ = lowest;
    per_unit_ = 1 / width;
    last_ = select(has_several, most - 1, 0);
  }

  Expr count() const { return last_ + 1; }
  Expr of(const Box& box) const {
    return greater(lesser(convert((convert(box[0], DType::f64) - origin_) * per_unit_, DType::i64), last_),
                   0);
  }

 private:
  Expr origin_ = 0, per_unit_ = 0, last_ = 0;
};

class TakenBoxes {
 public:
  TakenBoxes(Pointer planes, const SuppressionSchedule& schedule, const Strips::ReadBox& read,
             Expr candidates, Expr overlap)
      : planes_(planes),
        schedule_(schedule),
        strips_(read, candidates, overlap, schedule),
        overlap_(overlap),
        begins_(Pointer::on_stack(DType::i64, SuppressionSchedule::most_strips)),
        ends_(Pointer::on_stack(DType::i64, SuppressionSchedule::most_strips)),
        count_(0) {
    loop(0, strips_.count(), [&](Expr strip) { (ends_ + strip).store(0); });
    loop(0, candidates, [&](Expr position) {
      const Pointer size = ends_ + strips_.of(read(position));
      size.store(size.load() + 1);
    });
    const Var next(0);
    loop(0, strips_.count(), [&](Expr strip) {
      const Expr room = ((ends_ + strip).load() + (schedule.lanes - 1)) & -schedule.lanes;
      (begins_ + strip).store(next);
      (ends_ + strip).store(next);
      next.set(next + room);
    });
  }

  Expr count() const { return count_; }

  void add_unless_covered(const Box& box) const {
    const Expr own = strips_.of(box);
    const Var is_covered(convert(0, DType::boolean));
    loop(greater(own - 1, 0), lesser(own + 2, strips_.count()),
         [&](Expr strip) { compare(box, strip, is_covered); });
    when(~is_covered.get(), [&] { add(box, ends_ + own); });
  }

 private:
  void compare(const Box& box, Expr strip, const Var& is_covered) const {
    const int lanes = schedule_.lanes;
    const Var first((begins_ + strip).load());
    const Expr end = (ends_ + strip).load();
    loop_while([&] { return (first < end) & ~is_covered.get(); },
               [&] {
                 Box others;
                 for (size_t i = 0; i < box.size(); ++i) others.push_back((plane(i) + first).load({lanes}));
                 is_covered.set(any(intersection_over_union(box, others) > overlap_));
                 first.set(first + lanes);
               });
  }

  /// A box that starts a vector fills it, so that no lane ever holds anything but a taken box.
  void add(const Box& box, Pointer end) const {
    const Expr place = end.load();
    const auto store = [&](int lanes) {
      for (size_t i = 0; i < box.size(); ++i) (plane(i) + place).store(box[i], {lanes});
    };
    when(equal(place & (schedule_.lanes - 1), 0), [&] { store(schedule_.lanes); }, [&] { store(1); });
    end.store(place + 1);
    count_.set(count_ + 1);
  }

  Pointer plane(size_t number) const { return planes_ + schedule_.room * static_cast<int64_t>(number); }

  Pointer planes_;
  const SuppressionSchedule& schedule_;
  Strips strips_;
  Expr overlap_;
  Pointer begins_, ends_;  // of each strip's boxes in the planes
  Var count_;
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const SuppressionSchedule& schedule) {
  const auto read = [&](size_t operand, const Index& index) {
    return kernel.evaluate(kernel.anchor().operand(operand), {index});
  };
  const TensorType& boxes = kernel.anchor().operand(0)->type();
  kernel.for_each_item([&](Expr row) {
    const Expr candidates = greater(lesser(read(1, {row}), boxes.shape[1]), 0), limit = read(2, {});
    const auto read_box = [&](Expr position) {
      Box box;
      for (int i = 0; i < 4; ++i) box.push_back(read(0, {row, position, i}));
      box.push_back((box[2] - box[0]) * (box[3] - box[1]));
      return box;
    };
    const TakenBoxes taken(kernel.scratch(boxes.dtype), schedule, read_box, candidates, read(3, {}));
    loop(0, boxes.shape[1], [&](Expr position) {
      const Expr before = taken.count();
      when((position < candidates) & (before < limit), [&] { taken.add_unless_covered(read_box(position)); });
      kernel.finish({{row, position}}, taken.count() > before);
    });
  });
}

}  // namespace kiln::emit
