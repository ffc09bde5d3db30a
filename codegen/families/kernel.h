#pragma once

#include "kiln/codegen/body/expressions.h"
#include "kiln/codegen/families/range_tracker.h"
#include "kiln/codegen/llvm/instructions.h"
#include "kiln/target/schedule.h"

namespace kiln::emit {

/// The arguments of kernel_abi.h.
struct Arguments {
  std::vector<Pointer> buffers;  // the body's inputs, then its output
  Expr begin, end;
  Pointer scratch;
  Pointer fault;
};

/// What every family of a CPU has in common: its arguments, and the loop over its work items.
class Kernel final : public Expressions {
 public:
  Kernel(const KernelBody& body, Arguments arguments)
      : Expressions(body, arguments.buffers), arguments_(std::move(arguments)) {}

  Pointer scratch(DType dtype) const { return arguments_.scratch.as(dtype); }
  void for_each_item(const LoopBody& work);
  /// `work` finishes these rows of the result and no others. If the body rounds them, they go to the start of
  /// scratch first.
  void in_whole_rows(Expr first, Expr count, const Block& work);

 private:
  void fail_when(Expr condition, kiln_kernel_status status,
                 const std::function<Fault()>& describe) const override;
  bool ends_at_fault() const override { return true; }
  void before_store(Expr value, const Lanes& lanes) const override;

  Arguments arguments_;
  std::optional<Expr> item_;
  std::optional<RangeTracker> range_;
};

/// Emits a kernel's loops. Each family of KernelSchedule specialises this in a file of its own, or Kiln does
/// not link.
template <class Family>
void emit_family(Kernel& kernel, const Family& schedule);

}  // namespace kiln::emit
