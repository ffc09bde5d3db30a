#include "kiln/capture/onnx/control/loop.h"

#include <algorithm>

#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

bool is_true(const Tensor& condition) {
  const auto known = known_array(condition);
  return known && known->values<int64_t>() == Ints{1};
}

/// A scan output whose shape only each trip finds out. It is carried, as its elements and its latest shape.
class LateStack {
 public:
  explicit LateStack(const TensorType& item)
      : elements_(empty({0}, item.dtype)), shape_(zeros({item.rank()}, DType::i64)) {}
  explicit LateStack(std::span<const Tensor>& parts)
      : elements_(Pile::take_from(parts)), shape_(take_one(parts)) {}

  Tensors parts() const { return joined(elements_.parts(), {shape_}); }

  void add(const Tensor& item, Dim trip) {
    const Tensor shape = from_dims(item.shape(), {item.rank()});
    require_true(all(shape == shape_) | (full({}, trip) == 0), "values that are stacked must have one shape");
    elements_ = elements_.with(flatten(item));
    shape_ = shape;
  }

  Tensor stacked(Dim trips, const Shape& item, const Sequence::IsLocal& is_late) const {
    Shape shape{trips};
    for (size_t axis = 0; axis < item.size(); ++axis)
      shape.push_back(is_late(item[axis]) ? to_size(select(shape_, 0, axis)) : item[axis]);
    return reshape(elements_.rows(), shape);
  }

 private:
  Pile elements_;
  Tensor shape_;
};

/// The trips from some number on.
class Trips {
 public:
  Trips(Call& node, const GraphProto& body, Data initial, Tensor starts, OptionalTensor limit,
        int64_t first = 0)
      : node_(node),
        body_(body),
        initial_(std::move(initial)),
        starts_(std::move(starts)),
        limit_(std::move(limit)),
        first_(first) {}

  /// The last carried values and the scan outputs.
  Data convert() {
    forms_ = forms_of(initial_);
    for (;;) {
      try {
        return emit_loop(trace_body());
      } catch (const FormsWiden& wider) {
        forms_ = wider.forms;
      } catch (const RanksChange& change) {
        return peel_first_trip(change.scan_items);
      }
    }
  }

 private:
  struct FormsWiden {
    Forms forms;
  };
  struct RanksChange {
    Types scan_items;
  };
  struct Trip {
    Tensor goes_on;
    Data carried;
    Tensors scanned;
  };

  Trip trip(Dim index, const Data& carried) const {
    const auto scalar_for = [&](size_t input, const Tensor& x) {
      const auto& shape = body_.inputs[input].shape;
      return reshape(x, Shape(shape ? shape->size() : 0, 1));
    };
    const Data outputs = node_.scope().run_nested(
        body_,
        joined({scalar_for(0, from_dims({index + first_}, {})), scalar_for(1, full({}, true))}, carried));
    Trip result{reshape(cast(tensors_in({outputs[0]})[0], DType::boolean), {}),
                part(outputs, 1, 1 + std::ssize(carried))};
    for (size_t i = 1 + carried.size(); i < outputs.size(); ++i)
      result.scanned.push_back(as_declared(tensors_in({outputs[i]})[0], body_.outputs[i]));
    return result;
  }

  bool is_local(Dim size) const { return Recording::current().is_newer(size, earlier_symbols_); }

  /// It gives the parts of the carried values, then the condition and the scan outputs.
  LoopTrace trace_body() {
    const Tensors initial = parts_of(initial_, forms_);
    const auto count = limit_ ? known_dims(*limit_) : std::nullopt;
    const int64_t last = count ? (count->front() - 1).bounds().max : unbounded;
    earlier_symbols_ = Recording::current().symbol_count();
    // No index from 0 on fits an empty sequence, so a loop without trips needs a wider one to be recorded.
    index_ = Recording::current().new_symbol("index", {std::min<int64_t>(last, 0), last});
    const auto body = [&](const Tensors& parts) {
      const auto [goes_on, carried, scanned] = trip(index_, data_from(parts, forms_));
      const Forms wider =
          joined_forms(forms_, forms_of(carried, [&](Dim size) { return is_local(size); }), "carried value");
      if (wider != forms_) throw FormsWiden{wider};
      const Tensors next = parts_of(carried, forms_);
      if (!std::ranges::equal(next, parts, {}, &Tensor::rank, &Tensor::rank))
        throw RanksChange{types_of(scanned)};
      always_goes_on_ = is_true(goes_on);
      return joined(joined(next, {goes_on}), scanned);
    };
    Ints ranks;
    for (const Tensor& x : initial) ranks.push_back(x.rank());
    LoopTrace::Axes& varying = node_.scope().importing().varying_axes[{&body_, ranks}];
    LoopTrace traced(body, initial, varying);
    varying = traced.varying_axes();
    return traced;
  }

  Data emit_loop(const LoopTrace& traced) const {
    Tensors initial = parts_of(initial_, forms_);
    const int64_t own = std::ssize(initial);
    const Types items = part(traced.trace().output_types(), own + 1);
    const auto is_late = [&](const TensorType& item) {
      return std::ranges::any_of(item.shape, [&](Dim size) { return traced.trace().is_local(size); });
    };
    for (const TensorType& item : items)
      if (is_late(item)) initial = joined(initial, LateStack(item).parts());

    const auto step = [&](Dim index, const Tensors& carried) {
      const Tensors outputs = traced.replay(part(carried, 0, own), {{*index_.symbol_name(), index}});
      Tensors next = part(outputs, 0, own), scanned;
      std::span<const Tensor> stacks = std::span(carried).subspan(own);
      for (size_t i = 0; i < items.size(); ++i) {
        if (!is_late(items[i])) {
          scanned.push_back(outputs[own + 1 + i]);
          continue;
        }
        LateStack stack(stacks);
        stack.add(outputs[own + 1 + i], index);
        next = joined(next, stack.parts());
      }
      return std::pair(outputs[own], joined(next, scanned));
    };
    const auto [trips, last] =
        limit_ && always_goes_on_ ? repeat_steps(step, initial) : step_while(step, initial);

    Data results = data_from(part(last, 0, own), forms_);
    std::span<const Tensor> stacks = std::span(last).subspan(own),
                            scanned = std::span(last).subspan(initial.size());
    for (const TensorType& item : items)
      results.emplace_back(is_late(item) ? LateStack(stacks).stacked(to_size(trips), item.shape,
                                                                     [&](Dim size) { return is_local(size); })
                                         : take_one(scanned));
    return results;
  }

  /// From the number of a trip and the carried tensors, to the condition and the tensors that come next.
  using Step = std::function<std::pair<Tensor, Tensors>(Dim index, const Tensors& carried)>;

  /// These give the number of trips too.
  std::pair<Tensor, Tensors> repeat_steps(const Step& step, const Tensors& initial) const {
    const Dim count = to_size(is_true(starts_) ? *limit_ : where(starts_, *limit_, 0));
    const auto counted = [&](Dim index, const Tensors& carried) { return step(index, carried).second; };
    return {from_dims({count}, {}), repeat_stacking(count, counted, initial)};
  }

  std::pair<Tensor, Tensors> step_while(const Step& step, const Tensors& initial) const {
    const auto with_number = [&](const Tensor& goes_on, const Tensor& number, const Tensors& others) {
      return joined({limit_ ? goes_on & (number < *limit_) : goes_on, number}, others);
    };
    const auto numbered = [&](const Tensors& carried) {
      const auto [goes_on, next] = step(to_size(carried[1], index_.bounds().max), part(carried, 2));
      return with_number(goes_on, carried[1] + 1, next);
    };
    const Tensors last = while_stacking(numbered, with_number(starts_, zeros({}, DType::i64), initial));
    return {last[1], part(last, 2)};
  }

  /// A total that starts as a scalar has its lasting rank only after a trip.
  Data peel_first_trip(const Types& scan_items) const {
    constexpr int64_t most_peeled = 4;
    if (first_ == most_peeled) fail("the rank of a carried value keeps changing from trip to trip");
    if (!node_.decide({limit_ ? starts_ & (*limit_ > 0) : starts_, true, "the loop runs at all"})) {
      Data results = initial_;
      for (TensorType item : scan_items) {
        for (Dim& size : item.shape) size = is_local(size) ? 0 : size;
        results.emplace_back(empty(joined({0}, item.shape), item.dtype));
      }
      return results;
    }
    const auto [goes_on, carried, scanned] = trip(0, initial_);
    Data results = Trips(node_, body_, carried, goes_on,
                         limit_ ? OptionalTensor(maximum(*limit_ - 1, 0)) : std::nullopt, first_ + 1)
                       .convert();
    for (size_t i = 0; i < scanned.size(); ++i) {
      Datum& stack = results[carried.size() + i];
      const Tensor others = std::get<Tensor>(stack);
      stack =
          concat({unsqueeze(scanned[i], {0}), reshape(others, joined({others.size(0)}, scanned[i].shape()))});
    }
    return results;
  }

  Call& node_;
  const GraphProto& body_;
  Data initial_;
  Tensor starts_;
  OptionalTensor limit_;
  int64_t first_;

  Forms forms_;
  size_t earlier_symbols_ = 0;
  Dim index_;
  bool always_goes_on_ = false;
};

}  // namespace

Tensor as_declared(const Tensor& x, const ValueInfoProto& declared) {
  Shape shape = x.shape();
  for (size_t axis = 0; declared.shape && declared.shape->size() == shape.size() && axis < shape.size();
       ++axis) {
    const auto* size = std::get_if<int64_t>(&(*declared.shape)[axis]);
    if (!size || *size <= 0 || !Recording::current().is_late(shape[axis])) continue;
    require_equal(shape[axis], *size, "a scan output must have its declared shape");
    shape[axis] = *size;
  }
  return reshape(x, shape);
}

Data convert_loop(Call& node) {
  const auto& body = node.required<GraphProto>("body");
  Data initial;
  for (size_t input = 2; input < body.inputs.size(); ++input) initial.push_back(node.datum(input));
  if (body.inputs.size() < 2 || body.outputs.size() <= initial.size())
    fail("the body must take a trip number and a condition, and give the condition and the carried values");
  const OptionalTensor limit = node.has(0) ? OptionalTensor(maximum(reshape(node[0], {}), 0)) : std::nullopt;
  return Trips(node, body, initial, node.has(1) ? reshape(node[1], {}) : full({}, true), limit).convert();
}

}  // namespace kiln::onnx
