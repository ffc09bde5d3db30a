#include "kiln/capture/ops/control.h"

#include <algorithm>

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/sizes.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/capture/trace.h"
#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/module.h"
#include "kiln/ir/primitives/control.h"

namespace kiln::ops {
namespace {

Tensor as_condition(const Tensor& x) {
  if (provably_different(x.type().elements(), 1))
    refuse("expected one element as a condition, got {}", x.type());
  return reshape(cast(x, DType::boolean), {});
}

/// Puts a new symbol, which joins `sizes`, on each axis of `types` that does not hold for `others` too.
void generalize(Types& types, const Types& others, const std::function<bool(Dim)>& is_local, Shape& sizes,
                std::string_view what) {
  if (types.size() != others.size()) refuse("expected {} {}s, got {}", types.size(), what, others.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i].dtype != others[i].dtype || types[i].rank() != others[i].rank())
      refuse("{} {} cannot be both {} and {}", what, i, types[i], others[i]);
    for (int64_t axis = 0; axis < types[i].rank(); ++axis) {
      Dim& size = types[i].shape[axis];
      if ((size != others[i].shape[axis] || is_local(size)) && std::ranges::count(sizes, size) == 0)
        size = sizes.emplace_back(Recording::current().new_symbol("size"));
    }
  }
}

struct LoopParts {
  Body body;
  Shape sizes;
  Tensors operands;
};

LoopParts record_loop(const Function& body, const Tensors& initial) {
  const LoopTrace loop(body, initial);
  if (const size_t count = loop.trace().output_types().size(); count != initial.size())
    refuse("expected {} carried values, got {}", initial.size(), count);
  Tensors captures;
  loop.trace().add_captures(captures);
  return {loop.trace().close(captures), loop.varying_sizes(), joined(initial, captures)};
}

/// The first carried value is the condition.
Tensors emit_while(const Function& body, const Tensors& initial) {
  const auto [closed, sizes, operands] = record_loop(body, initial);
  return emit_all(While{closed, sizes}, operands);
}

/// An earlier body that differs only in what it calls its own symbols, or else this one.
Body shared_with_earlier_calls(const Body& body) {
  const Shape symbols = all_symbols(*body), free = free_symbols(*body);
  std::vector<Body>& earlier = Recording::current().called_bodies();
  for (const Body& other : earlier) {
    const Shape others = all_symbols(*other);
    if (other->nodes().size() != body->nodes().size() || others.size() != symbols.size() ||
        free_symbols(*other) != free)
      continue;
    std::map<std::string, Dim> renamed;
    for (size_t i = 0; i < symbols.size(); ++i)
      if (symbols[i] != others[i] && symbols[i].bounds() == others[i].bounds() && !mentions(symbols[i], free))
        renamed[*symbols[i].symbol_name()] = others[i];
    if (same_computation(*other, clone(*body, renamed))) return other;
  }
  return earlier.emplace_back(body);
}

/// Room for `count` of each value that a body gives after the carried ones. Where an item's size is
/// not known before the loop, that of the first trip stands for it.
struct Stacks {
  Types items;

  Stacks(const Function& body, const Tensors& initial, Dim index = 0) {
    const Trace first(types_of(initial), body);
    items = part(first.output_types(), std::ssize(initial));
    for (TensorType& item : items)
      for (Dim& size : item.shape) {
        if (first.is_local(size)) refuse("values of a size that depends on data cannot be stacked: {}", item);
        if (const auto name = index.symbol_name()) size = size.substitute({{*name, 0}});
      }
  }

  Tensors with_room(Dim count) const {
    Tensors stacks;
    for (const TensorType& item : items) stacks.push_back(empty(joined({count}, item.shape), item.dtype));
    return stacks;
  }

  /// `outputs`, with its last values replaced by the stacks that they have been put in.
  Tensors put(Tensors outputs, const Tensors& stacks, Dim position) const {
    for (size_t i = 0; i < items.size(); ++i) {
      Tensor& output = outputs[outputs.size() - items.size() + i];
      for (int64_t axis = 0; axis < items[i].rank(); ++axis)
        require_equal(output.size(axis), items[i].shape[axis], "values that are stacked must have one shape");
      output = slice_scatter(stacks[i], reshape(output, joined({1}, items[i].shape)), 0, position);
    }
    return outputs;
  }
};

Dim new_index(Dim count) {
  return Recording::current().new_symbol("index", {0, max(count - 1, 0).bounds().max});
}

Tensors emit_repeat(Dim count, const IndexedFunction& body, const Tensors& initial, bool is_parallel) {
  if (count == 0) return initial;
  const Dim index = new_index(count);
  const auto [closed, sizes, operands] =
      record_loop([&](const Tensors& carried) { return body(index, carried); }, initial);
  return emit_all(Repeat{closed, count, index, sizes, is_parallel}, operands);
}

}  // namespace

Tensors call(const Function& body, const Tensors& arguments, const std::string& overlay, CallSite) {
  const Trace trace(types_of(arguments), body);
  Tensors captures;
  trace.add_captures(captures);
  Invoke invoke{shared_with_earlier_calls(trace.close(captures)), {}, trace.output_types(), overlay};
  generalize(
      invoke.results, trace.output_types(), [&](Dim size) { return trace.is_local(size); }, invoke.sizes,
      "result");
  return emit_all(invoke, joined(arguments, captures));
}

Tensors conditional(const Operand& condition, const Branch& if_true, const Branch& if_false) {
  const Tensor chosen = as_condition(condition);
  if (const auto known = known_array(chosen))
    return known->values<int64_t>()[0] != 0 ? if_true() : if_false();
  const Trace first({chosen.type()}, [&](const Tensors&) { return if_true(); });
  const Trace second({chosen.type()}, [&](const Tensors&) { return if_false(); });
  Tensors captures;
  first.add_captures(captures);
  second.add_captures(captures);
  Conditional op{first.close(captures), second.close(captures), {}, first.output_types()};
  generalize(
      op.results, second.output_types(), [&](Dim size) { return first.is_local(size); }, op.sizes, "result");
  return emit_all(op, joined({chosen}, captures));
}

Tensors repeat(Dim count, const IndexedFunction& body, const Tensors& initial, CallSite) {
  return emit_repeat(count, body, initial, /*is_parallel=*/false);
}

Tensors repeat_in_parallel(Dim count, const IndexedFunction& body, const Tensors& initial, CallSite) {
  return emit_repeat(count, body, initial, /*is_parallel=*/true);
}

Tensors while_loop(const Predicate& condition, const Function& body, const Tensors& initial, CallSite) {
  const auto with_condition = [&](const Tensors& carried) {
    if (carried.size() != initial.size())
      refuse("expected {} carried values, got {}", initial.size(), carried.size());
    return joined({as_condition(condition(carried))}, carried);
  };
  const auto trip = [&](const Tensors& carried) { return with_condition(body(part(carried, 1))); };
  return part(emit_while(trip, with_condition(initial)), 1);
}

Tensors scan(const Function& body, const Tensors& initial, const Tensors& sequences, CallSite) {
  if (sequences.empty()) refuse("there is no sequence to scan");
  for (const Tensor& sequence : sequences)
    require_equal(sequence.size(0), sequences[0].size(0), "the sequences must have one length");
  const auto trip = [&](Dim index, Tensors arguments) {
    for (const Tensor& sequence : sequences) arguments.push_back(squeeze(narrow(sequence, 0, index, 1), {0}));
    return body(arguments);
  };
  return repeat_stacking(sequences[0].size(0), trip, initial);
}

Tensors repeat_stacking(Dim count, const IndexedFunction& body, const Tensors& initial, CallSite) {
  const int64_t carried = std::ssize(initial);
  // No index from 0 on fits an empty sequence, so that a loop without trips needs a wider one to be recorded.
  const Dim some_index = count == 0 ? Recording::current().new_symbol("index", {-1, 0}) : new_index(count);
  const LoopTrace loop([&](const Tensors& values) { return body(some_index, values); }, initial);
  const Stacks stacks([&](const Tensors& values) { return loop.replay(values); }, initial, some_index);
  const auto trip = [&](Dim index, const Tensors& values) {
    const Tensors outputs = loop.replay(part(values, 0, carried), {{*some_index.symbol_name(), index}});
    return stacks.put(outputs, part(values, carried), index);
  };
  return repeat(count, trip, joined(initial, stacks.with_room(count)));
}

Tensors while_stacking(const Function& body, const Tensors& initial, CallSite) {
  if (initial.empty()) refuse("the first carried value must be the condition");
  const auto with_condition = [](Tensors values) {
    if (!values.empty()) values[0] = as_condition(values[0]);
    return values;
  };
  const Tensors first = with_condition(initial);
  const LoopTrace loop([&](const Tensors& carried) { return with_condition(body(carried)); }, first);
  const auto trip = [&](const Tensors& carried) { return loop.replay(carried); };
  const Stacks stacks(trip, first);
  if (stacks.items.empty()) return emit_while(trip, first);

  // An outer loop doubles the stacks, and an inner one fills them in place. Both carry the user's values,
  // the stacks and the number of trips; the inner one puts its own condition first.
  const int64_t carried = std::ssize(initial);
  const auto with_room_left = [&](const Tensors& values) {
    return joined({values[0] & (values.back() < values[carried].size(0))}, values);
  };
  const auto fill = [&](const Tensors& inner) {
    const Tensors values = part(inner, 1);
    const Tensors outputs =
        stacks.put(trip(part(values, 0, carried)), part(values, carried, -1), to_size(values.back()));
    return with_room_left(joined(outputs, {values.back() + 1}));
  };
  const auto enlarge_and_fill = [&](Tensors values) {
    constexpr int64_t first_room = 16;
    const Tensors added = stacks.with_room(values[carried].size(0) + first_room);
    for (size_t i = 0; i < added.size(); ++i) values[carried + i] = concat({values[carried + i], added[i]});
    return part(emit_while(fill, with_room_left(values)), 1);
  };
  const Tensors last =
      emit_while(enlarge_and_fill, joined(joined(first, stacks.with_room(0)), {zeros({}, DType::i64)}));
  const Dim trips = to_size(last.back());
  Tensors results = part(last, 0, carried);
  for (const Tensor& stack : part(last, carried, -1)) results.push_back(narrow(stack, 0, 0, trips));
  return results;
}

}  // namespace kiln::ops
