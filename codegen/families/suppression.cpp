// Non-maximum suppression. The boxes that are taken collect in planes, one for each coordinate and one for
// the areas, so that a candidate meets a whole vector of them at once.
//
//   for each box of the item's row:
//     if it is a candidate, compare it with the taken boxes, a vector at a time, until one covers it
//     if none does, add it to them

#include "kiln/codegen/families/kernel.h"
#include "kiln/ir/primitives/suppress.h"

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

class TakenBoxes {
 public:
  TakenBoxes(Pointer planes, const SuppressionSchedule& schedule)
      : planes_(planes), schedule_(schedule), count_(Expr(0)) {}

  Expr count() const { return count_; }

  Expr cover(const Box& box, Expr overlap) const {
    const int lanes = schedule_.lanes;
    const Var first(Expr(0)), is_covered(convert(0, DType::boolean));
    loop_while([&] { return (first < count_) & ~is_covered.get(); },
               [&] {
                 Box others;
                 for (size_t i = 0; i < box.size(); ++i) others.push_back((plane(i) + first).load({lanes}));
                 is_covered.set(any(intersection_over_union(box, others) > overlap));
                 first.set(first + lanes);
               });
    return is_covered;
  }

  /// A box that starts a vector fills it, so that no lane ever holds anything but a taken box.
  void add(const Box& box) const {
    const auto store = [&](int lanes) {
      for (size_t i = 0; i < box.size(); ++i) (plane(i) + count_).store(box[i], {lanes});
    };
    when(equal(count_ & (schedule_.lanes - 1), 0), [&] { store(schedule_.lanes); }, [&] { store(1); });
    count_.set(count_ + 1);
  }

 private:
  Pointer plane(size_t number) const { return planes_ + schedule_.room * static_cast<int64_t>(number); }

  Pointer planes_;
  const SuppressionSchedule& schedule_;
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
    const Expr count = read(1, {row}), limit = read(2, {}), overlap = read(3, {});
    const TakenBoxes taken(kernel.scratch(boxes.dtype), schedule);
    loop(0, boxes.shape[1], [&](Expr position) {
      const Expr before = taken.count();
      when((position < count) & (before < limit), [&] {
        Box box;
        for (int i = 0; i < 4; ++i) box.push_back(read(0, {row, position, i}));
        box.push_back((box[2] - box[0]) * (box[3] - box[1]));
        when(~taken.cover(box, overlap), [&] { taken.add(box); });
      });
      kernel.finish({{row, position}}, taken.count() > before);
    });
  });
}

}  // namespace kiln::emit
