#include "kiln/codegen/families/kernel.h"

#include "kiln/codegen/families/row_rounding.h"

namespace kiln::emit {

void Kernel::for_each_item(const LoopBody& work) {
  if (body().tracks_range) range_.emplace();
  loop(arguments_.begin, arguments_.end, [&](Expr item) {
    item_ = item;
    work(item);
  });
  if (range_) range_->merge_into(output() + (body().graph.outputs().front()->type().elements() - 2));
}

void Kernel::in_whole_rows(Expr first, Expr count, const Block& work) {
  if (!body().rounding) return work();
  const RoundRows& op = *body().rounding->as<RoundRows>();
  const int64_t depth = op.depth_of(body().result->shape());
  const Pointer rounded = output();
  redirect_output(scratch(DType::f32) + first * -depth);
  work();
  redirect_output(rounded);
  round_rows(op, depth, scratch(DType::f32), count, rounded + first * op.elements_for(depth));
}

void Kernel::fail_when(Expr condition, kiln_kernel_status status,
                       const std::function<Fault()>& describe) const {
  return_when(condition, status, [&] {
    const Fault fault = describe();
    for (int i = 0; const Expr field : {*item_, Expr(fault.source), fault.value, fault.limit})
      (arguments_.fault + i++).store(field);
  });
}

void Kernel::before_store(Expr value, const Lanes& lanes) const {
  if (range_) range_->add(value, lanes);
}

}  // namespace kiln::emit
