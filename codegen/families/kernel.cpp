#include "kiln/codegen/families/kernel.h"

namespace kiln::emit {

void Kernel::for_each_item(const LoopBody& work) {
  if (body().tracks_range) range_.emplace();
  loop(arguments_.begin, arguments_.end, [&](Expr item) {
    item_ = item;
    work(item);
  });
  if (range_) range_->merge_into(output() + (body().graph.outputs().front()->type().elements() - 2));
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
