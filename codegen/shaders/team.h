#pragma once

#include "kiln/codegen/body/reduction.h"
#include "kiln/codegen/shaders/shader.h"

namespace kiln::emit {

/// The team that this invocation is in. Its members trade values by shuffles while they lie in one subgroup,
/// and beyond that through shared memory. The tree of operations is the same either way, so a result does not
/// depend on the width of a subgroup. The whole workgroup must take part in each trade.
class Team {
 public:
  Team(const Shader& shader, TeamShape shape);

  int size() const { return shape_.size; }
  Expr member() const { return member_; }
  /// Among the teams of its workgroup, of which there are `count`.
  Expr number() const { return number_; }
  int count() const { return invocation_count() / shape_.size; }

  /// Gives each member the combination of all their values, lane by lane.
  Expr total(Expr value, const Combine& combine) const;
  /// Gives each the combination of its own value with those of the members before it.
  Expr running_total(Expr value, const Combine& combine) const;
  Expr value_of_last(Expr value) const { return value_in(shape_.size - 1, shape_.size, value); }

 private:
  Expr value_in(Expr other_member, int span, Expr value) const;

  const Shader& shader_;
  TeamShape shape_;
  Expr member_, number_;
};

}  // namespace kiln::emit
