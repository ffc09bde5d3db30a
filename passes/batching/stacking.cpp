#include "kiln/passes/batching/stacking.h"

#include <algorithm>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/primitives/all.h"
#include "kiln/passes/attention/stored_keys.h"

namespace kiln {
namespace {

template <class P, class... Ps>
concept OneOf = (std::same_as<P, Ps> || ...);

Ints one_further(Ints axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

class Stacker {
 public:
  Stacker(const Builder& build, const Node& node, Trips& trips) : build_(build), node_(node), trips_(trips) {}

  Value* stack() {
    const auto varies = [&](Dim size) { return trips_.varies(size); };
    const auto has_one_shape = [&](const Value* value) {
      return std::ranges::none_of(value->shape(), varies);
    };
    if (const auto* attention = node_.as<Attention>())
      if (Value* ragged = over_caches(*attention)) return ragged;
    if (!std::ranges::all_of(node_.operands(), has_one_shape)) return nullptr;
    return visit_primitive(node_.op(), [&]<class P>(const P& op) -> Value* {
      if constexpr (requires { with_sizes(op); })
        if (std::ranges::any_of(free_symbols(node_.op()), varies)) return with_sizes(op);
      if constexpr (requires { rule(op); })
        if (std::ranges::none_of(free_symbols(node_.op()), varies)) return rule(op);
      return nullptr;
    });
  }

 private:
  Shape with_trips(const Shape& shape) const { return joined({trips_.count()}, shape); }
  Value* operand(size_t position) const { return trips_.stack(node_.operand(position)); }
  Value* of_stacks(Op op) const {
    Values operands;
    for (const Value* value : node_.operands()) operands.push_back(trips_.stack(value));
    return build_.add(std::move(op), operands);
  }
  /// One number for each trip, at every position of `shape`.
  Value* spread(Value* numbers, const Shape& shape) const {
    return build_.broadcast(build_.reshape(numbers, with_trips(Shape(shape.size(), 1))), with_trips(shape));
  }
  /// For an op that treats the positions of its first operand's first axis alike, and shares any other
  /// operand.
  Value* with_more_rows(const Shape& shape, const Values& others = {}) const {
    Value* rows = build_.reshape(operand(0), joined({trips_.count() * shape[0]}, part(shape, 1)));
    return build_.reshape(build_.add(node_.op(), joined({rows}, others)),
                          with_trips(node_.result()->shape()));
  }

  // Rules for attributes that are the same in every trip.

  template <class P>
    requires(P::kind == OpKind::pointwise || OneOf<P, Bitcast, Dequantize, Widen, Attention>)
  Value* rule(const P& op) const {
    return of_stacks(op);
  }

  template <class P>
    requires(P::kind == OpKind::row_anchor)
  Value* rule(P op) const {
    op.axes = one_further(op.axes);
    return of_stacks(op);
  }

  template <OneOf<Reshape, Broadcast> P>
  Value* rule(const P& op) const {
    return of_stacks(P{with_trips(op.shape)});
  }

  template <OneOf<PackRows, UnpackRows, RoundBlocks, Pool> P>
  Value* rule(const P& /*op*/) const {
    return with_more_rows(node_.operand(0)->shape());
  }

  Value* rule(const Transpose& op) const {
    return of_stacks(Transpose{joined({0}, one_further(op.permutation))});
  }
  Value* rule(const Concat& op) const { return of_stacks(Concat{op.axis + 1}); }
  Value* rule(const Slice& op) const {
    return of_stacks(Slice{joined({0}, op.starts), joined({1}, op.steps), with_trips(op.shape)});
  }
  Value* rule(const View& op) const { return of_stacks(View{within_stack(op.map)}); }

  Value* rule(const Pad& op) const {
    Value* scalar = trips_.shared(node_.operand(1));
    return scalar ? build_.add(Pad{joined({0}, op.before), joined({0}, op.after)}, {operand(0), scalar})
                  : nullptr;
  }

  Value* rule(Gather op) const {
    Value* table = trips_.shared(node_.operand(0));
    op.map = within_stack(op.map);
    if (table) op.map.strides.front() = 0;
    op.line.clear();
    return build_.add(op, {table ? table : operand(0), operand(1)});
  }

  Value* rule(const Conv& /*op*/) const {
    Value* filter = trips_.shared(node_.operand(1));
    return filter ? with_more_rows(node_.operand(0)->shape(), {filter}) : nullptr;
  }

  /// This is the point of it all: the rows of every trip meet the weights in one product.
  Value* rule(const Matmul& op) const {
    Value* weights = trips_.shared(node_.operand(1));
    const Shape matrix = part(node_.operand(1)->shape(), -2), &rows = node_.operand(0)->shape();
    if (!weights || product(part(rows, 0, -2)) != 1) return of_stacks(op);
    return with_more_rows(part(rows, -2), {build_.reshape(weights, matrix)});
  }

  IndexMap within_stack(const IndexMap& map) const {
    return {with_trips(map.shape), joined({node_.operand(0)->type().elements()}, map.strides), map.offset};
  }

  // Rules for attributes that differ.

  Value* with_sizes(const Iota& op) const {
    Value* offsets = std::ranges::any_of(op.strides, [&](Dim stride) { return trips_.varies(stride); })
                         ? nullptr
                         : trips_.stack(op.offset);
    if (!offsets) return nullptr;
    return build_.add(Fn::add, {build_.add(Iota{with_trips(op.shape), joined({0}, op.strides), 0}),
                                spread(offsets, op.shape)});
  }

  Value* with_sizes(const Dims& op) const {
    Values columns;
    for (const Dim size : op.values) {
      Value* numbers = trips_.stack(size);
      if (!numbers) return nullptr;
      columns.push_back(spread(numbers, {1}));
    }
    return build_.cast(build_.reshape(build_.add(Concat{1}, columns), with_trips(node_.result()->shape())),
                       op.dtype);
  }

  /// A trip's own part of a tensor that all share.
  Value* with_sizes(const Slice& op) const {
    Value* whole = trips_.shared(node_.operand(0));
    if (!whole) return nullptr;
    const IndexMap map = IndexMap::dense(whole->shape()).sliced(op.starts, op.steps, op.shape);
    const auto offset_in = [&](int64_t trip) {
      return map.offset.substitute({{*trips_.index().symbol_name(), trip}});
    };
    const Dim first = offset_in(0), step = offset_in(1) - first;
    if (trips_.varies(first) || trips_.varies(step) || map.offset != first + step * trips_.index())
      return nullptr;
    return build_.add(View{{with_trips(map.shape), joined({step}, map.strides), first}}, {whole});
  }

  // Attention to the rows that each trip has in a cache.

  struct CachedRows {
    StoredKeys all;
    Dim start;
  };

  static std::optional<CachedRows> rows_in_cache(Value* keys) {
    auto all = StoredKeys::of(keys);
    if (!all || !all->base->made_by<ReadVariable>() || all->base->rank() < 2) return std::nullopt;
    const auto [rows, width] = std::pair(all->base->shape().end()[-2], all->base->shape().back());
    const Dim start = floor_div(all->map.offset, width);
    Dim& count = all->map.shape.end()[-2];
    if (all->map.strides.end()[-2] != width || start * width != all->map.offset ||
        !provably_at_most(start + count, rows))
      return std::nullopt;
    std::tie(count, all->map.offset) = std::tuple(rows, 0);
    return CachedRows{*all, start};
  }

  Value* over_caches(Attention op) const {
    const auto keys = rows_in_cache(node_.operand(1)), values = rows_in_cache(node_.operand(2));
    if (!keys || !values || keys->start != values->start ||
        keys->all.map.shape.end()[-2] != values->all.map.shape.end()[-2] || op.is_ragged ||
        trips_.varies(op.diagonal) || !op.biases_among(node_.operands()).empty())
      return nullptr;
    Value *starts = trips_.stack(keys->start), *lengths = trips_.stack(node_.operand(1)->shape().end()[-2]);
    if (!starts || !lengths) return nullptr;
    Values operands{operand(0)};
    for (StoredKeys all : {keys->all, values->all}) {
      all.base = trips_.variable(all.base);
      all.map = {with_trips(all.map.shape), joined({0}, all.map.strides), 0};
      operands.push_back(all.read(build_));
    }
    if (op.has_sinks) operands.push_back(operand(3));
    const Shape each = joined(part(node_.result()->shape(), 0, -2), {1, 1});
    op.is_ragged = true;
    return build_.add(op, joined(operands, {spread(starts, each), spread(lengths, each)}));
  }

  const Builder& build_;
  const Node& node_;
  Trips& trips_;
};

}  // namespace

Value* stack_of(const Builder& build, const Node& node, Trips& trips) {
  return Stacker(build, node, trips).stack();
}

}  // namespace kiln
