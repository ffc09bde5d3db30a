// One batch of an attention: where its operands lie, which keys a query sees, and what its scores are. Every
// family of attention works with this, on every target.
#pragma once

#include "kiln/codegen/body/expressions.h"
#include "kiln/ir/primitives/products.h"

namespace kiln::emit {

class AttentionHead {
 public:
  /// `number` counts through the batch axes.
  AttentionHead(const Expressions& kernel, Expr number);

  const Attention& op() const { return op_; }
  Dim query_count() const { return kernel_.anchor().result()->shape()[batch_.size()]; }
  Expr key_count() const { return key_count_; }
  /// Along a row of the queries, the biases or the result.
  Position at(Expr row, Expr column, const Lanes& lanes = {}) const;
  /// Along a row of the keys or the values.
  Position at_key(Expr key, Expr column, const Lanes& lanes = {}) const;

  /// The keys that a query sees are those from the first up to the end, if there are any.
  Expr first_seen_by(Expr query) const;
  Expr end_seen_by(Expr query) const;
  /// Whether causality and the window let a query see a key that is so many positions after it.
  Expr is_seen_at(Expr distance) const;

  /// The scale as two factors. The queries take a power of two, which rounds nothing, so equal products give
  /// equal scores. The products take a factor of at least 1, so they overflow only where the scores do.
  double scale_of_queries() const;
  /// What the products of such queries become, before the biases.
  Expr scores_of(Expr products) const;
  Values biases() const { return op_.biases_among(kernel_.anchor().operands()); }

  /// Turns a query's sums of weighted values into its result.
  struct Ending {
    Expr operator()(Expr sums) const { return select(is_zero, 0, sums * factor); }
    Expr factor, is_zero;
  };
  /// For `total` weights that are relative to the `largest` score. Lanes are the queries from `query` on.
  Ending ending(Expr query, Expr largest, Expr total, const Lanes& lanes = {}) const;

 private:
  Dim all_keys() const { return kernel_.anchor().operand(1)->shape()[batch_.size()]; }
  /// `diagonal - before`, but only as far as it can hide some keys and show others, so that it fits an index.
  Dim diagonal(int64_t before = 0) const;

  const Expressions& kernel_;
  const Attention& op_;
  Index batch_;
  Expr first_key_ = 0, key_count_ = 0;
};

/// What to take from scores before `exp`. While every key is masked, any finite shift gives weights of zero.
Expr shift_for(Expr largest);
/// The factor that makes sums which are relative to an earlier maximum relative to the present one.
Expr correction_for(Expr earlier, Expr largest);

}  // namespace kiln::emit
