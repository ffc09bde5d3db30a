#include "kiln/lowering/expression_table.h"

#include <algorithm>
#include <array>

namespace kiln {

ExpressionTable::Id ExpressionTable::operator()(Dim dim) {
  if (const auto found = dims_.find(dim); found != dims_.end()) return found->second;
  return dims_[dim] =
             dim.fold<Id>([&](int64_t value) { return intern(fb::Operator::Constant, value); },
                          [&](Dim symbol) { return intern(fb::Operator::Symbol, number_of(symbol)); },
                          [&](DimOp op, Id a, Id b) { return combine(op, a, b); });
}

ExpressionTable::Id ExpressionTable::combine(DimOp op, Id a, Id b) {
  using enum fb::Operator;
  if (expressions_[a].op() == Constant && expressions_[b].op() == Constant)
    return (*this)(apply(op, Dim(expressions_[a].a()), Dim(expressions_[b].a())));
  const auto is_zero = [&](Id id) { return expressions_[id].op() == Constant && expressions_[id].a() == 0; };
  if (op == DimOp::add && (is_zero(a) || is_zero(b))) return is_zero(a) ? b : a;
  return intern(std::array{Add, Multiply, FloorDivide, Min, Max, Stretch}[static_cast<int>(op)], a, b);
}

ExpressionTable::Id ExpressionTable::round_up(Id size, int64_t multiple) {
  const Id step = (*this)(multiple), most = combine(DimOp::add, size, (*this)(multiple - 1));
  return combine(DimOp::multiply, combine(DimOp::floor_divide, most, step), step);
}

uint32_t ExpressionTable::define(Dim symbol) {
  if (std::ranges::count(symbols_, symbol) > 0) dims_.clear();
  symbols_.push_back(symbol);
  return symbols_.size() - 1;
}

int64_t ExpressionTable::number_of(Dim symbol) const {
  const auto latest = std::find(symbols_.rbegin(), symbols_.rend(), symbol);
  if (latest == symbols_.rend())
    throw std::logic_error(fmt::format("{} is used before it has a value", symbol));
  return symbols_.rend() - latest - 1;
}

ExpressionTable::Id ExpressionTable::intern(fb::Operator op, int64_t a, int64_t b) {
  const auto [found, is_new] = ids_.try_emplace({op, a, b}, expressions_.size());
  if (is_new) expressions_.emplace_back(op, a, b);
  return found->second;
}

}  // namespace kiln
