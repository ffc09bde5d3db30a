// Reductions, running totals, softmax and normalisation. A team has a row, or one part of a long one.
//
//   in each pass over the row:
//     each member combines every team-size'th element, from registers if the row is short
//     the team combines their totals
//
// A running total instead scans one element from each member, and carries the last on to the next step.

#include "kiln/ir/primitives/rows.h"

#include <cmath>

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/shaders/team.h"
#include "kiln/codegen/shaders/total.h"
#include "kiln/ir/primitives/ordered.h"

namespace kiln::emit {
namespace {

/// Of a row that is read more than once.
constexpr int64_t most_steps_in_registers = 8;

class Row {
 public:
  Row(const Shader& shader, const RowShader& schedule)
      : shader_(shader),
        schedule_(schedule),
        input_(shader.anchor().operand(0)),
        dtype_(compute_type(input_->dtype())),
        team_(shader, schedule.team),
        along_(schedule.along),
        start_(zero_index(input_->rank())) {
    if (!along_.empty()) along_.back().extent = floor_div(along_.back().extent, schedule.lanes);
    const Expr parts = schedule.stage == RowShader::Stage::sum_of_parts ? Expr(1) : shader.parts();
    const auto [group, part] = split_index(shader.workgroup(), parts);
    number_ = group * team_.count() + team_.number();
    part_ = part;
    exists_ = is_multiple(trip_count(schedule.rows), team_.count()) ? convert(1, DType::boolean)
                                                                    : number_ < trip_count(schedule.rows);
    place(start_, schedule.rows, number_);
    std::tie(first_step_, end_step_) = part_of(divide_up(trip_count(along_), team_.size()), part, parts);
  }

  void emit(const Reduce& reduce) const {
    const Combine combine = combining(reduce.reduction);
    const auto deliver = [&](const Block& store) { when(exists_ & equal(team_.member(), 0), store); };
    if (schedule_.stage == RowShader::Stage::sum_of_parts) {
      const Expr total =
          total_of_parts(shader_.parts(), identity_of(reduce.reduction, input_->dtype(), 1), combine);
      return deliver([&] { shader_.finish({start_}, total); });
    }
    const Expr total = fold(reduce.reduction, [](Expr x) { return x; });
    deliver([&] {
      when(
          equal(shader_.parts(), 1), [&] { shader_.finish({start_}, total); },
          [&] { part_total(part_).store(total); });
    });
  }

  void emit(const Accumulate& accumulate) const {
    const Combine combine = accumulate.log ? log_add_exp : combining(accumulate.reduction);
    const Expr identity =
        accumulate.log ? convert(-HUGE_VAL, dtype_) : identity_of(accumulate.reduction, input_->dtype(), 1);
    const Total earlier(identity, combine, accumulate.reduction == Reduction::sum && !accumulate.log,
                        steps());
    const auto scan = [&](const std::function<void(Expr step, Expr within_step)>& visit) {
      loop(first_step_, end_step_, [&](Expr step) {
        const Expr totals =
            team_.running_total(computed_if(has(step), [&] { return read(step); }, identity), combine);
        visit(step, totals);
        earlier.add(team_.value_of_last(totals));
      });
    };
    if (schedule_.stage == RowShader::Stage::part_totals) {
      scan([](Expr /*step*/, Expr /*totals*/) {});
      return when(exists_ & equal(team_.member(), 0), [&] { part_total(part_).store(earlier.get()); });
    }
    when(exists_, [&] { loop(0, part_, [&](Expr part) { earlier.add(part_total(part).load()); }); });
    scan([&](Expr step, Expr totals) {
      when(has(step), [&] { shader_.finish(position(step), earlier.with(totals)); });
    });
  }

  void emit(const Softmax& softmax) {
    keep_in_registers();
    const Expr largest = fold(Reduction::max, [](Expr x) { return x; });
    if (softmax.log) return finish_log_softmax(largest);
    const auto weight = [&](Expr x) { return exp_of_nonpositive(x - largest); };
    const Expr scale = 1 / fold(Reduction::sum, weight);
    finish([&](Expr x) { return weight(x) * scale; });
  }

  void emit(const Normalize& normalize) {
    keep_in_registers();
    const Expr length = convert(trip_count(schedule_.along), dtype_);
    const auto mean_of = [&](const Term& term) { return fold(Reduction::sum, term) / length; };
    Expr mean = convert(0, dtype_);
    // Without the second, a row of equal numbers would give the first's rounding error, scaled up to 1.
    for (int pass = 0; normalize.centred && pass < 2; ++pass)
      mean = mean + mean_of([&](Expr x) { return x - mean; });
    const Expr deviation = sqrt(mean_of([&](Expr x) { return (x - mean) * (x - mean); }) + normalize.epsilon);
    finish([&](Expr x) { return (x - mean) / deviation; });
  }

 private:
  using Term = std::function<Expr(Expr element)>;

  Dim steps() const { return ceil_div(trip_count(along_), team_.size()); }
  Expr has(Expr step) const {
    return is_multiple(trip_count(along_), team_.size())
               ? exists_
               : exists_ & (step * team_.size() + team_.member() < trip_count(along_));
  }

  Position position(Expr step) const {
    Position at{start_, along_.empty() ? -1 : along_.back().axis, {schedule_.lanes}};
    place(at.index, along_, step * team_.size() + team_.member());
    if (at.axis >= 0) at.index[at.axis] = at.index[at.axis] * schedule_.lanes;
    return at;
  }
  Expr read(Expr step) const { return splat(shader_.evaluate(input_, position(step)), schedule_.lanes); }

  void keep_in_registers() {
    if (!steps().is_constant() || steps().constant() > most_steps_in_registers) return;
    for (int step = 0; step < steps().constant(); ++step)
      kept_.push_back(computed_if(has(step), [&] { return read(step); }, filled(dtype_, schedule_.lanes, 0)));
  }

  void for_each(const std::function<void(Expr step, Expr element)>& visit) const {
    if (kept_.empty())
      return loop(first_step_, end_step_,
                  [&](Expr step) { when(has(step), [&] { visit(step, read(step)); }); });
    for (size_t step = 0; step < kept_.size(); ++step) when(has(step), [&] { visit(step, kept_[step]); });
  }

  Expr fold(Reduction reduction, const Term& term) const {
    const Total total(reduction, input_->dtype(), schedule_.lanes, steps());
    for_each([&](Expr /*step*/, Expr element) { total.add(term(element)); });
    return team_.total(reduce_lanes(total.get(), combining(reduction)), combining(reduction));
  }

  void finish(const Term& result) const {
    for_each([&](Expr step, Expr element) { shader_.finish(position(step), result(element)); });
  }

  /// The largest elements' terms are exactly 1. Counting them apart keeps the digits of the small ones.
  void finish_log_softmax(Expr largest) const {
    const Expr ones = fold(Reduction::sum, [&](Expr x) { return convert(equal(x - largest, 0), dtype_); });
    const Expr others = fold(Reduction::sum, [&](Expr x) {
      return select(equal(x - largest, 0), 0, exp_of_nonpositive(x - largest));
    });
    const Expr log_total = log_one_plus(ones - 1 + others);
    finish([&](Expr x) { return x - largest - log_total; });
  }

  Pointer part_total(Expr part) const { return shader_.scratch(dtype_) + (number_ * shader_.parts() + part); }

  Expr total_of_parts(Expr count, Expr identity, const Combine& combine) const {
    const Var total(identity);
    loop(team_.member(), select(exists_, count, 0), team_.size(),
         [&](Expr part) { total.set(combine(total, part_total(part).load())); });
    return team_.total(total, combine);
  }

  const Shader& shader_;
  const RowShader& schedule_;
  const Value* input_;
  DType dtype_;
  Team team_;
  Loops along_;  // whose last counts vectors
  Index start_;
  Expr number_ = 0, part_ = 0, exists_ = 0, first_step_ = 0, end_step_ = 0;
  Exprs kept_;
};

}  // namespace

template <>
void emit_shader(const Shader& shader, const RowShader& schedule) {
  Row row(shader, schedule);
  std::visit([&](const auto& op) { row.emit(op); }, schedule.op);
}

}  // namespace kiln::emit
