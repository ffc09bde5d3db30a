#include "kiln/capture/onnx/control/branches.h"

#include <algorithm>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/support/limits.h"

namespace kiln::onnx {

Branches::Branches(Tensor condition, const std::function<Data(bool side)>& convert)
    : condition_(std::move(condition)) {
  for (const bool side : {true, false}) sides_[side] = record([&] { return convert(side); });
  if (!sides_[true].trace && !sides_[false].trace) throw Misfit(sides_[true].failure);
  if (!only_side() && sides_[true].results.size() != sides_[false].results.size())
    fail("expected {} results, got {}", sides_[true].results.size(), sides_[false].results.size());
}

Branches::Side Branches::record(const std::function<Data()>& convert) {
  const Recording& recording = Recording::current();
  const auto is_local = [&, earlier = recording.symbol_count()](Dim size) {
    return recording.is_newer(size, earlier);
  };
  Side side;
  const auto body = [&](const Tensors&) {
    const Data data = convert();
    for (const Datum& datum : data) {
      Result& result = side.results.emplace_back();
      const auto* x = std::get_if<Tensor>(&datum);
      if (x) result.rank = x->rank();
      if (x && x->rank() <= 1 && provably_at_most(x->type().elements(), highest_rank))
        result.known = ops::known_dims(*x);
      if (result.known && std::ranges::any_of(*result.known, is_local)) result.known.reset();
    }
    side.forms = forms_of(data);
    side.seen_outside = forms_of(data, is_local);
    return parts_of(data, side.forms);
  };
  try {
    side.trace.emplace(Types(), body);
  } catch (const Misfit& failure) {
    side.failure = failure.what();
  }
  return side;
}

std::optional<bool> Branches::only_side() const {
  return sides_[true].trace && sides_[false].trace ? std::nullopt
                                                   : std::optional(sides_[true].trace.has_value());
}

void Branches::require_only_side() const {
  const bool side = only_side().value();
  ops::require_true(side ? condition_ : ops::logical_not(condition_),
                    "the run takes a branch that can only fail: " + sides_[!side].failure);
}

bool Branches::differ_in_rank(size_t result) const {
  const Result &a = sides_[true].results[result], &b = sides_[false].results[result];
  return a.rank != b.rank || (a.known && b.known && a.known->size() != b.known->size());
}

bool Branches::differ_in_value(size_t result) const {
  const Result &a = sides_[true].results[result], &b = sides_[false].results[result];
  return a.known && b.known && a.known != b.known;
}

std::optional<int64_t> Branches::rank(bool side, size_t result) const {
  return sides_[side].results[result].rank;
}

Forms Branches::forms() const {
  return joined_forms(sides_[true].seen_outside, sides_[false].seen_outside, "result");
}

Data Branches::join() const {
  if (const auto side = only_side()) {
    require_only_side();
    return sides_[*side].replay();
  }
  const Forms forms = this->forms();
  const auto branch = [&](bool side) { return [&, side] { return parts_of(sides_[side].replay(), forms); }; };
  Data data = data_from(ops::conditional(condition_, branch(true), branch(false)), forms);
  for (size_t i = 0; i < data.size(); ++i)
    if (const auto& known = sides_[true].results[i].known; known && known == sides_[false].results[i].known) {
      const Tensor& x = std::get<Tensor>(data[i]);
      data[i] = ops::cast(ops::from_dims(*known, evaluate(x.shape())), x.dtype());
    }
  return data;
}

}  // namespace kiln::onnx
