// Which rows of its operands a slice of a node's result needs: the same rows, those with a halo, or all.
#pragma once

#include "kiln/ir/primitives/rows.h"
#include "kiln/ir/slices/cut.h"

namespace kiln {

/// The result's rows from `a` up to `b` need those of the operand from `floor(a / divisor) * stride + offset`
/// up to `ceil(b / divisor) * stride + offset + halo`, as far as it has them.
struct Need {
  Cut cut;
  int64_t divisor = 1;
  int64_t stride = 1;
  Dim offset;
  int64_t halo = 0;
  Dim most_before, most_after;  // of those rows that the operand lacks, at either end
  bool may_repeat = false;      // at some sizes the operand has one row, which every slice then needs

  bool is_same_rows() const { return divisor == 1 && stride == 1 && is_exact(); }
  /// Whether the two only count the same elements in rows of different sizes.
  bool is_exact() const {
    return offset == 0 && halo == 0 && most_before == 0 && most_after == 0 && !may_repeat;
  }
};

/// One slice of a node, and what has been found for it.
struct SliceOf {
  struct Operand {
    Value* value;       // whole, where there is no Need
    Rows rows;          // that it holds
    Dim before, after;  // how many more were needed, at either end
  };

  Rows rows;
  Shape shape;  // of the result
  std::vector<Operand> operands;

  Values values() const;
};

struct SliceRule {
  /// How the slices' results make up the node's.
  enum class Joining : uint8_t {
    side_by_side,
    reduced,  // each has the node's shape, and `reduction` combines them
    in_turn,  // each takes the one before as its first operand
  };

  std::vector<std::optional<Need>> needs;  // for each operand; nothing where all of it is needed
  std::function<Value*(const Builder&, const SliceOf&)> build;
  Joining joining = Joining::side_by_side;
  Reduction reduction = Reduction::sum;
};

/// For slices of the node's one result. Nothing if each would take all the work of the node.
std::optional<SliceRule> rule_for_result(const Node& node, const Cut& cut);

/// The cut of the result whose slices need those of an operand.
std::optional<Cut> cut_of_result(const Node& node, size_t operand, const Cut& cut);

/// Where the node reduces along the cut of an operand, for the share that each slice has in the result.
std::optional<SliceRule> rule_for_total(const Node& node, size_t operand, const Cut& cut);

}  // namespace kiln
