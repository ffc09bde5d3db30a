#pragma once

#include <unordered_map>

#include "kiln/codegen/emit/control.h"
#include "kiln/codegen/families/range_tracker.h"
#include "kiln/target/schedule.h"

namespace kiln::emit {

/// One entry for each axis. A Loop puts its whole count on its own axis, and leaves 0 on those it merged.
using Index = Exprs;

/// A vector of elements: those from `index` on along `axis`.
struct Position {
  Index index;
  int64_t axis = -1;
  Lanes lanes;
};

/// The arguments of kernel_abi.h.
struct Arguments {
  std::vector<Pointer> buffers;  // the body's inputs, then its output
  Expr begin, end;
  Pointer scratch;
  Pointer fault;
};

/// What every family has in common: its arguments, and the pointwise expressions around its anchor.
class Kernel {
 public:
  Kernel(const KernelBody& body, Arguments arguments);

  const KernelBody& body() const { return body_; }
  const Node& anchor() const { return *body_.anchor; }
  Pointer scratch(DType dtype) const { return arguments_.scratch.as(dtype); }
  /// The element of a plain view at an index of its leading axes.
  Pointer address(const StridedOperand& operand, const Index& index = {}) const;
  Pointer output() const { return arguments_.buffers.back(); }

  void for_each_item(const LoopBody& work);

  using Known = std::unordered_map<const Value*, Expr>;
  /// A scalar if the expression is the same in every lane. The caller has computed the parts that are
  /// `given`.
  Expr evaluate(const Value* expression, const Position& at, Known given = {}) const;
  /// Computes and stores the result, given the anchor's value there.
  void finish(const Position& at, Expr anchor_value) const {
    finish(at, Known{{anchor().result(), anchor_value}});
  }
  void finish(const Position& at, Known given) const;
  /// The indices of a gather or scatter, counted from the start. One that is out of range ends the kernel.
  Expr checked_index(const Node& node, Expr indices, Dim limit, bool wraps, const Lanes& lanes = {}) const;

 private:
  Expr value_at(const Value* value, const Position& at, Known& known) const;
  Expr compute(const Node& node, const Position& at, Known& known) const;
  /// Each primitive that a kernel computes for one position specialises this, or Kiln does not link.
  template <Primitive P>
  Expr compute(const P& op, const Node& node, const Position& at, Known& known) const;
  void report_fault(const Node& node, Expr value, Expr limit) const;

  const KernelBody& body_;
  Arguments arguments_;
  std::unordered_map<const Value*, Pointer> addresses_;
  std::optional<Expr> item_;
  std::optional<RangeTracker> range_;
};

inline Index zero_index(int64_t rank) { return Index(rank, 0); }
Expr offset_of(const IndexMap& map, const Index& index);

/// Sets the axes of `loops` to where their trip number `trip` is.
void place(Index& index, const Loops& loops, Expr trip);
/// Loops over `shape`'s first `count` axes, none merged.
Loops leading_loops(const Shape& shape, int64_t count);
/// What is left of `extent` after whole vectors, if that is known now.
std::optional<int64_t> known_remainder(Dim extent, int64_t lanes);

/// Emits a kernel's loops. Each family of KernelSchedule specialises this in a file of its own, or Kiln does
/// not link.
template <class Family>
void emit_family(Kernel& kernel, const Family& schedule);

}  // namespace kiln::emit
