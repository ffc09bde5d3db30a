#pragma once

#include <unordered_map>

#include "kiln/codegen/emit/control.h"
#include "kiln/exec_format/kernel_abi.h"
#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/target/cpu.h"
#include "kiln/target/loops.h"

namespace kiln::emit {

/// One entry for each axis. A Loop puts its whole count on its own axis, and leaves 0 on those it merged.
using Index = Exprs;

/// A vector of elements: those from `index` on along `axis`.
struct Position {
  Index index;
  int64_t axis = -1;
  Lanes lanes;
};

/// What a kernel tells the loader when it meets a bad index, as in kernel_abi.h.
struct Fault {
  int64_t source;
  Expr value, limit;
};

/// The pointwise expressions around a kernel's anchor. Every family of every target evaluates them with this.
class Expressions {
 public:
  const KernelBody& body() const { return body_; }
  const Node& anchor() const { return *body_.anchor; }
  /// The element of a plain view at an index of its leading axes.
  Pointer address(const StridedOperand& operand, const Index& index = {}) const;
  Pointer output() const { return output_; }

  using Known = std::unordered_map<const Value*, Expr>;
  /// A scalar if the expression is the same in every lane. The caller has computed the parts that are
  /// `given`.
  Expr evaluate(const Value* expression, const Position& at, Known given = {}) const;
  /// Computes and stores the result, given the anchor's value there.
  void finish(const Position& at, Expr anchor_value) const {
    finish(at, Known{{anchor().result(), anchor_value}});
  }
  void finish(const Position& at, Known given) const;
  /// The indices of a gather or scatter, counted from the start. One that is out of range fails the run, and
  /// becomes 0 if the kernel goes on.
  Expr checked_index(const Node& node, Expr indices, Dim limit, bool wraps, const Lanes& lanes = {}) const;

 protected:
  /// `buffers` are the body's inputs, and then its output.
  Expressions(const KernelBody& body, const std::vector<Pointer>& buffers);
  ~Expressions() = default;
  void redirect_output(Pointer output) { output_ = output; }

 private:
  virtual void fail_when(Expr condition, kiln_kernel_status status,
                         const std::function<Fault()>& describe) const = 0;
  /// A CPU's kernel returns. A GPU's goes on, since the others of its workgroup wait for it at each barrier.
  virtual bool ends_at_fault() const = 0;
  virtual void before_store(Expr /*value*/, const Lanes& /*lanes*/) const {}

  Expr value_at(const Value* value, const Position& at, Known& known) const;
  Expr compute(const Node& node, const Position& at, Known& known) const;
  /// Each primitive that a kernel computes for one position specialises this, or Kiln does not link.
  template <Primitive P>
  Expr compute(const P& op, const Node& node, const Position& at, Known& known) const;
  Expr gathered(const Gather& op, const Node& node, const Position& at, Expr positions) const;
  int64_t source_of(const Node& node) const;

  const KernelBody& body_;
  Pointer output_;
  std::unordered_map<const Value*, Pointer> addresses_;
};

inline Index zero_index(int64_t rank) { return Index(rank, 0); }
Expr offset_of(const IndexMap& map, const Index& index);

/// Sets the axes of `loops` to where their trip number `trip` is.
void place(Index& index, const Loops& loops, Expr trip);
/// Loops over `shape`'s first `count` axes, none merged.
Loops leading_loops(const Shape& shape, int64_t count);
/// What is left of `extent` after whole vectors, if that is known now.
std::optional<int64_t> known_remainder(Dim extent, int64_t lanes);

}  // namespace kiln::emit
