#pragma once

#include <unordered_map>

#include "kiln/ir/shape/dim_walk.h"
#include "kiln/ir/shape/type.h"
#include "kiln/schema/executable_generated.h"

namespace kiln {

/// Builds an entry's expressions. Equal ones are stored once, and constant ones are folded.
class ExpressionTable {
 public:
  using Id = uint32_t;

  ExpressionTable(std::vector<fb::Expression>& expressions, const std::vector<Dim>& symbols);
  ExpressionTable(const ExpressionTable&) = delete;
  ExpressionTable& operator=(const ExpressionTable&) = delete;

  Id operator()(Dim dim);
  /// For sums that would be too large as polynomials.
  Id combine(DimOp op, Id a, Id b);
  Id round_up(Id size, int64_t multiple);

  /// Makes `symbol` stand for the next number from here on, and gives that.
  uint32_t define(Dim symbol);
  uint32_t symbol_count() const { return symbol_count_; }

 private:
  int64_t number_of(Dim symbol) const;
  Id intern(fb::Operator op, int64_t a, int64_t b = 0);

  std::vector<fb::Expression>& expressions_;
  std::unordered_map<Dim, uint32_t> symbol_numbers_;
  uint32_t symbol_count_ = 0;
  std::map<std::tuple<fb::Operator, int64_t, int64_t>, Id> ids_;
  std::unordered_map<Dim, Id> dims_;
  DimFold<Id> fold_;
};

}  // namespace kiln
