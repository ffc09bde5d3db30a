#include "kiln/codegen/families/long_sums.h"

namespace kiln::emit {

LongSums::LongSums(std::span<const Var> sums, Dim terms, int64_t most_in_one_run) : sums_(sums) {
  if (sums.empty() || provably_at_most(terms, most_in_one_run) || !is_float(sums[0].get().dtype())) return;
  const Expr are_several = Expr(terms) > most_in_one_run;
  runs_.emplace(Runs{are_several, select(are_several, run_terms, most_in_one_run + 1), Var(0),
                     Pointer::on_stack(DType::f64, std::ssize(sums) * lanes()),
                     Pointer::on_stack(sums[0].get().dtype(), std::ssize(sums) * lanes())});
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
  // Between runs the sums wait in memory. Were they live across the branch, the loop of a full tile would
  // spill.
  park();
  loop(0, terms, runs_->length, [&](Expr first) {
    const Expr length = lesser(Expr(terms) - first, runs_->length);
    fetch_parked();
    add(first, length);
    park();
    when_run_ends(length, [&] { add_parked_to_totals(); });
  });
  fetch_parked();
}

void LongSums::count(Expr terms) const {
  if (!runs_) return;
  when_run_ends(terms, [&] {
    park();
    add_parked_to_totals();
    for (const Var& sum : sums_) sum.set(0);
  });
}

void LongSums::when_run_ends(Expr terms, const Block& then) const {
  runs_->pending.set(runs_->pending + terms);
  when(runs_->pending >= runs_->length, [&] {
    runs_->pending.set(0);
    then();
  });
}

void LongSums::finish() const {
  if (!runs_) return;
  when(runs_->are_several, [&] {
    park();
    add_parked_to_totals();
    for_each([](const Var& sum, Pointer total, int lanes) { sum.set(total.load({lanes})); });
  });
}

void LongSums::park() const {
  for (int i = 0; i < std::ssize(sums_); ++i) (runs_->parked + i * lanes()).store(sums_[i]);
}

void LongSums::fetch_parked() const {
  for (int i = 0; i < std::ssize(sums_); ++i)
    sums_[i].set((runs_->parked + i * lanes()).load_in_order(lanes()));
}

void LongSums::add_parked_to_totals() const {
  loop(0, std::ssize(sums_) * lanes(), lanes(), [&](Expr at) {
    const Pointer total = runs_->totals + at, parked = runs_->parked + at;
    total.store(total.load({lanes()}) + convert(parked.load({lanes()}), DType::f64));
    parked.store(0, {lanes()});
  });
}

void LongSums::for_each(const std::function<void(const Var& sum, Pointer total, int lanes)>& visit) const {
  for (size_t i = 0; i < sums_.size(); ++i) visit(sums_[i], runs_->totals + i * lanes(), lanes());
}

}  // namespace kiln::emit
