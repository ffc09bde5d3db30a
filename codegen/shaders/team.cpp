#include "kiln/codegen/shaders/team.h"

namespace kiln::emit {

Team::Team(const Shader& shader, TeamShape shape) : shader_(shader), shape_(shape), member_(0), number_(0) {
  const auto [rest, neighbour] = split_index(shader.invocation(), shape.stride);
  const auto [run, member] = split_index(rest, shape.size);
  member_ = member;
  number_ = run * shape.stride + neighbour;
}

Expr Team::value_in(Expr other_member, int span, Expr value) const {
  if (span == 1) return value;
  return shader_.value_in(shader_.invocation() + (other_member - member_) * shape_.stride,
                          span * shape_.stride, value);
}

Expr Team::total(Expr value, const Combine& combine) const {
  for (int half = 1; half < shape_.size; half *= 2)
    value = combine(value, value_in(member_ ^ half, 2 * half, value));
  return value;
}

/// As in Sklansky's adder, the second half of each run takes the total of the first. So however the sums
/// round, a term of zero leaves the total as it was.
Expr Team::running_total(Expr value, const Combine& combine) const {
  for (int half = 1; half < shape_.size; half *= 2) {
    const Expr of_first_half = value_in((member_ & -2 * half) + (half - 1), 2 * half, value);
    value = select(equal(member_ & half, 0), value, combine(of_first_half, value));
  }
  return value;
}

}  // namespace kiln::emit
