#include "kiln/lowering/expression_table.h"

#include <array>

namespace kiln {

ExpressionTable::ExpressionTable(std::vector<fb::Expression>& expressions, const std::vector<Dim>& symbols)
    : expressions_(expressions),
      fold_({[this](int64_t value) { return intern(fb::Operator::Constant, value); },
             [this](Dim symbol) { return intern(fb::Operator::Symbol, number_of(symbol)); },
             [this](DimOp op, Id a, Id b) { return combine(op, a, b); }}) {
  for (const Dim symbol : symbols) define(symbol);
}

ExpressionTable::Id ExpressionTable::operator()(Dim dim) {
  if (const auto found = dims_.find(dim); found != dims_.end()) return found->second;
  const Id id = fold_(dim);
  return dims_[dim] = id;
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
  if (!symbol_numbers_.insert_or_assign(symbol, symbol_count_).second) {
    dims_.clear();
    fold_.forget();
  }
  return symbol_count_++;
}

int64_t ExpressionTable::number_of(Dim symbol) const {
  const auto found = symbol_numbers_.find(symbol);
  if (found == symbol_numbers_.end())
    throw std::logic_error(fmt::format("{} is used before it has a value", symbol));
  return found->second;
}

ExpressionTable::Id ExpressionTable::intern(fb::Operator op, int64_t a, int64_t b) {
  const auto [found, is_new] = ids_.try_emplace({op, a, b}, expressions_.size());
  if (is_new) expressions_.emplace_back(op, a, b);
  return found->second;
}

}  // namespace kiln
