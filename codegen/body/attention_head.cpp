#include "kiln/codegen/body/attention_head.h"

#include <cmath>

#include "kiln/codegen/math/functions.h"

namespace kiln::emit {

AttentionHead::AttentionHead(const Expressions& kernel, Expr number)
    : kernel_(kernel),
      op_(*kernel.anchor().as<Attention>()),
      batch_(zero_index(kernel.anchor().result()->rank() - 2)),
      key_count_(all_keys()) {
  place(batch_, leading_loops(kernel.anchor().result()->shape(), std::ssize(batch_)), number);
  if (!op_.is_ragged) return;
  const auto up_to = [&](const Value* operand, Expr most) {
    return convert(greater(lesser(kernel.evaluate(operand, at(0, 0)), convert(most, DType::i64)), 0),
                   index_type());
  };
  first_key_ = up_to(kernel.anchor().operands().end()[-2], key_count_);
  key_count_ = up_to(kernel.anchor().operands().back(), key_count_ - first_key_);
}

Position AttentionHead::at(Expr row, Expr column, const Lanes& lanes) const {
  return {joined(batch_, {row, column}), std::ssize(batch_) + 1, lanes};
}

Position AttentionHead::at_key(Expr key, Expr column, const Lanes& lanes) const {
  return at(first_key_ + key, column, lanes);
}

Dim AttentionHead::diagonal(int64_t before) const {
  return max(min(op_.diagonal - before, all_keys()), -query_count());
}

Expr AttentionHead::first_seen_by(Expr query) const {
  return op_.window > 0 ? greater(query + (diagonal(op_.window) + 1), 0) : Expr(0);
}

Expr AttentionHead::end_seen_by(Expr query) const {
  return op_.causal ? greater(lesser(query + (diagonal() + 1), key_count_), 0) : key_count_;
}

Expr AttentionHead::is_seen_at(Expr distance) const {
  if (!op_.causal) return convert(1, DType::boolean);
  const auto bound = [&](int64_t before) { return convert(Expr(diagonal(before)), distance.dtype()); };
  const Expr has_come = distance <= bound(0);
  return op_.window > 0 ? has_come & (distance > bound(op_.window)) : has_come;
}

double AttentionHead::scale_of_queries() const {
  return std::isnormal(op_.scale) ? std::ldexp(1.0, std::min(std::ilogb(op_.scale), 0)) : 1;
}

Expr AttentionHead::scores_of(Expr products) const {
  const double factor = op_.scale / scale_of_queries();
  if (op_.softcap > 0) return tanh(products * (factor / op_.softcap)) * op_.softcap;
  return factor == 1 ? products : products * factor;
}

AttentionHead::Ending AttentionHead::ending(Expr query, Expr largest, Expr total, const Lanes& lanes) const {
  Expr correction = 1;
  if (op_.has_sinks) {
    Position place = at(query, 0, lanes);
    --place.axis;
    const Expr sink = kernel_.evaluate(op_.sinks_among(kernel_.anchor().operands()), place);
    const Expr most = greater(sink, largest);
    correction = correction_for(largest, most);
    total = multiply_add(total, correction, correction_for(sink, most));
  }
  const Expr factor = correction / total;
  switch (op_.undefined_rows) {
    case UndefinedRows::zero: return {factor, ~(total > 0)};
    case UndefinedRows::zero_if_masked: return {factor, equal(total, 0)};
    case UndefinedRows::nan: return {factor, equal(key_count_, 0)};
  }
  __builtin_unreachable();
}

Expr shift_for(Expr largest) { return select(equal(largest, -HUGE_VAL), 0, largest); }

Expr correction_for(Expr earlier, Expr largest) { return exp_of_nonpositive(earlier - shift_for(largest)); }

}  // namespace kiln::emit
