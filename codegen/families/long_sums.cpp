#include "kiln/codegen/families/long_sums.h"

namespace kiln::emit {

LongSums::LongSums(std::span<const Var> sums, Dim terms, int64_t most_in_one_run) : sums_(sums) {
  if (sums.empty() || provably_at_most(terms, most_in_one_run) || !is_float(sums[0].get().dtype())) return;
  const Expr are_several = Expr(terms) > most_in_one_run;
  runs_.emplace(Runs{are_several, select(are_several, run_terms, most_in_one_run + 1), Var(0),
                     Pointer::on_stack(DType::f64, std::ssize(sums) * sums[0].get().lanes())});
  when(are_several, [&] {
    for_each([](const Var&, Pointer total, int lanes) { total.store(filled(DType::f64, lanes, 0)); });
  });
}

void LongSums::in_runs(Dim terms, const std::function<void(Expr first, Expr count)>& add) const {
  const auto add_run = [&](Expr first, Expr length) {
    add(first, length);
    count(length);
  };
  if (!runs_ || provably_at_most(terms, run_terms)) return add_run(0, terms);
  loop(0, terms, runs_->length,
       [&](Expr first) { add_run(first, lesser(Expr(terms) - first, runs_->length)); });
}

void LongSums::count(Expr terms) const {
  if (!runs_) return;
  runs_->pending.set(runs_->pending + terms);
  when(runs_->pending >= runs_->length, [&] {
    runs_->pending.set(0);
    move_to_totals();
  });
}

void LongSums::finish() const {
  if (!runs_) return;
  when(runs_->are_several, [&] {
    move_to_totals();
    for_each([](const Var& sum, Pointer total, int lanes) { sum.set(total.load({lanes})); });
  });
}

void LongSums::move_to_totals() const {
  // Through memory, since widening a whole tile in registers would make the loop around it spill.
  const int lanes = sums_[0].get().lanes();
  const Pointer parked = Pointer::on_stack(sums_[0].get().dtype(), std::ssize(sums_) * lanes);
  for (int i = 0; i < std::ssize(sums_); ++i) (parked + i * lanes).store(sums_[i]);
  loop(0, std::ssize(sums_) * lanes, lanes, [&](Expr at) {
    const Pointer total = runs_->totals + at;
    total.store(total.load({lanes}) + convert((parked + at).load({lanes}), DType::f64));
  });
  for (const Var& sum : sums_) sum.set(0);
}

void LongSums::for_each(const std::function<void(const Var& sum, Pointer total, int lanes)>& visit) const {
  const int lanes = sums_[0].get().lanes();
  for (size_t i = 0; i < sums_.size(); ++i) visit(sums_[i], runs_->totals + i * lanes, lanes);
}

}  // namespace kiln::emit
