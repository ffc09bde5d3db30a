// One rule for each primitive that a kernel computes. A primitive of such a kind does not compile without its
// own.

#include "kiln/ir/slices/needs.h"

#include <algorithm>

#include "kiln/ir/primitives/all.h"
#include "kiln/ir/slices/maps.h"

namespace kiln {
namespace {

using Rule = std::optional<SliceRule>;
using Needs = std::vector<std::optional<Need>>;

/// Where a slice is one node, of the op that `op_for` gives.
SliceRule with_op(Needs needs, std::function<Op(const SliceOf&)> op_for) {
  return {std::move(needs), [op_for = std::move(op_for)](const Builder& build, const SliceOf& slice) {
            return build.add_unfolded(op_for(slice), slice.values());
          }};
}

SliceRule with_same_op(const Node& node, Needs needs) {
  needs.resize(node.operands().size());
  return with_op(std::move(needs), [op = node.op()](const SliceOf&) { return op; });
}

/// For a node whose first `count` operands have the result's rows, on the same axis.
Rule alike_if(bool is_independent, const Node& node, const Cut& cut, size_t count) {
  return is_independent ? Rule(with_same_op(node, Needs(count, Need{cut}))) : std::nullopt;
}

Rule alike(const Node& node, const Cut& cut) { return alike_if(true, node, cut, node.operands().size()); }

int64_t from_end(const Node& node, const Cut& cut) { return node.result()->rank() - cut.axis; }

// Rearranging.

Rule rule(const Reshape& op, const Node& node, const Cut& cut) {
  const auto need = need_through_reshape(op.shape, cut, node.operand(0)->shape());
  if (!need) return std::nullopt;
  return SliceRule{{need}, [cut, divisor = need->divisor](const Builder& build, const SliceOf& slice) {
                     const auto& [operand, rows, before, after] = slice.operands[0];
                     if (divisor == 1) return build.reshape(operand, slice.shape);
                     Value* cover = build.reshape(operand, cut.with_rows(slice.shape, rows.count * divisor));
                     return take_rows(build, cover, cut,
                                      {slice.rows.start - rows.start * divisor, slice.rows.count});
                   }};
}

Rule rule(const Transpose& op, const Node& node, const Cut& cut) {
  return alike(node, cut.on(op.permutation[cut.axis]));
}

Rule rule(const Broadcast& op, const Node& node, const Cut& cut) {
  const Dim length = node.operand(0)->shape()[cut.axis];
  const bool may_repeat = length != op.shape[cut.axis] && !provably_different(length, 1);
  if (may_repeat && length != 1 && !cut.is_plain()) return std::nullopt;
  return with_op({length == 1 ? std::nullopt : std::optional(Need{.cut = cut, .may_repeat = may_repeat})},
                 [](const SliceOf& slice) { return Broadcast{slice.shape}; });
}

Rule rule(const Slice& op, const Node& node, const Cut& cut) {
  const int64_t axis = cut.axis, step = op.steps[axis];
  const bool keeps_axis =
      op.starts[axis] == 0 && step == 1 && op.shape[axis] == node.operand(0)->shape()[axis];
  if (!keeps_axis && (step < 0 || !cut.is_plain())) return std::nullopt;
  // An empty slice may start anywhere, and any other lies inside its operand.
  const Dim start = op.starts[axis], length = node.operand(0)->shape()[axis];
  const bool starts_inside = provably_at_most(0, start) && provably_at_most(start, length);
  const Need need{.cut = cut,
                  .stride = step,
                  .offset = starts_inside || op.shape[axis].bounds().min > 0 ? start : max(start, 0),
                  .most_after = step - 1};
  return with_op({need}, [op, axis](const SliceOf& slice) {
    Slice inner = op;
    inner.starts[axis] = 0;
    inner.shape = slice.shape;
    return inner;
  });
}

Rule rule(const Concat& op, const Node& node, const Cut& cut) {
  if (cut.axis != op.axis) return alike(node, cut);
  if (!cut.is_plain()) return std::nullopt;
  Needs needs;
  Dim start = 0;
  for (const Value* piece : node.operands()) {
    const Dim end = start + piece->shape()[op.axis];
    needs.emplace_back(Need{.cut = cut,
                            .offset = -start,
                            .most_before = start,
                            .most_after = node.result()->shape()[op.axis] - end});
    start = end;
  }
  return with_same_op(node, needs);
}

Rule rule(const Pad& op, const Node& node, const Cut& cut) {
  const Dim before = op.before[cut.axis], after = op.after[cut.axis];
  if (before == 0 && after == 0) return alike_if(true, node, cut, 1);
  if (!cut.is_plain()) return std::nullopt;
  return with_op({Need{.cut = cut, .offset = -before, .most_before = before, .most_after = after}, {}},
                 [op, axis = cut.axis](const SliceOf& slice) {
                   Pad pad = op;
                   pad.before[axis] = slice.operands[0].before;
                   pad.after[axis] = slice.operands[0].after;
                   return pad;
                 });
}

// Reading and writing through an index map.

/// A gather's or a scatter's indices move along one more axis of its map.
template <class P>
IndexMap map_with_indices(const P& op) {
  if constexpr (requires { op.limit; })
    return {joined(op.map.shape, {op.limit}), joined(op.map.strides, {op.stride}), op.map.offset};
  else
    return op.map;
}

/// For slices that each address only the same rows of the first operand. Any others have the map's shape.
template <class P>
SliceRule along_shared_axis(const P& op, const Node& node, const SharedAxis& shared) {
  Needs needs(node.operands().size(), Need{{shared.of_map}});
  needs[0] = Need{{shared.of_tensor}};
  return with_op(needs, [op, shared](const SliceOf& slice) {
    P shortened = op;
    shortened.map = shared.shortened(op.map, slice.rows.count);
    if constexpr (requires { op.limit; }) shortened.stride = shared.shortened(op.stride, slice.rows.count);
    return shortened;
  });
}

/// For slices of the map's positions, which may address all of the first operand.
template <class P>
Rule along_map(const P& op, const Node& node, const Cut& cut) {
  if (!map_of_slice(op.map, cut, {})) return std::nullopt;
  Needs needs(node.operands().size(), Need{cut});
  needs[0].reset();
  return with_op(needs, [op, cut](const SliceOf& slice) {
    P shortened = op;
    shortened.map = *map_of_slice(op.map, cut, slice.rows);
    if constexpr (requires { op.line; }) shortened.line.clear();
    return shortened;
  });
}

template <class P>
Rule reading(const P& op, const Node& node, const Cut& cut) {
  const auto shared =
      cut.is_plain() ? shared_axis(map_with_indices(op), cut.axis, node.operand(0)->shape()) : std::nullopt;
  return shared ? along_shared_axis(op, node, *shared) : along_map(op, node, cut);
}

template <class P>
Rule writing(const P& op, const Node& node, const Cut& cut) {
  for (int64_t axis = 0; cut.is_plain() && axis < std::ssize(op.map.shape); ++axis)
    if (const auto shared = shared_axis(map_with_indices(op), axis, node.operand(0)->shape());
        shared && shared->of_tensor == cut.axis && shared->rows == op.map.shape[axis])
      return along_shared_axis(op, node, *shared);
  return std::nullopt;
}

std::optional<Need> need_of_picked_rows(const Gather& op, const Node& node, const Cut& cut) {
  if (op.line.empty() || op.axis_in(node.operand(0)->shape()) != cut.axis || !cut.is_plain())
    return std::nullopt;
  const int64_t stride = op.line[1], least = op.line[2], most = op.line[3];
  return Need{.cut = cut,
              .divisor = op.line[0],
              .stride = stride,
              .offset = least,
              .halo = std::max<int64_t>(most - least + 1 - stride, 0),
              .most_before = unbounded,
              .most_after = unbounded};
}

Rule rule(const View& op, const Node& node, const Cut& cut) { return reading(op, node, cut); }

Rule rule(const Gather& op, const Node& node, const Cut& cut) {
  if (op.in_panels) return along_map(op, node, cut);
  const auto picked = need_of_picked_rows(op, node, cut);
  if (!picked) return reading(op, node, cut);
  return SliceRule{
      {picked, Need{cut}}, [op, axis = cut.axis](const Builder& build, const SliceOf& slice) {
        const auto& [data, rows, before, after] = slice.operands[0];
        Gather gather{
            {slice.shape, IndexMap::dense(data->shape()).strides, 0}, op.stride, rows.count, /*wraps=*/false};
        gather.map.strides[axis] = 0;
        Value* start = build.add_unfolded(Iota{slice.shape, Shape(slice.shape.size()), rows.start}, {});
        return build.add_unfolded(gather, {data, build.add(Fn::sub, {slice.operands[1].value, start})});
      }};
}

Rule rule(const Update& op, const Node& node, const Cut& cut) {
  return op.tracks_range ? std::nullopt : writing(op, node, cut);
}

Rule rule(const Scatter& op, const Node& node, const Cut& cut) { return writing(op, node, cut); }

// Making something of nothing.

Rule rule(const Iota& op, const Node& /*node*/, const Cut& cut) {
  const IndexMap whole{op.shape, op.strides, op.offset};
  if (!map_of_slice(whole, cut, {})) return std::nullopt;
  return with_op({}, [whole, cut](const SliceOf& slice) {
    const IndexMap map = *map_of_slice(whole, cut, slice.rows);
    return Iota{map.shape, map.strides, map.offset};
  });
}

Rule rule(const Empty& op, const Node& /*node*/, const Cut& /*cut*/) {
  return with_op({}, [op](const SliceOf& slice) { return Empty{op.dtype, slice.shape}; });
}

Rule rule(const Dims& /*op*/, const Node& /*node*/, const Cut& /*cut*/) { return std::nullopt; }

// Windows.

template <class P>
Rule sliding(const P& op, const Node& node, const Cut& cut) {
  if (cut.axis == 0) return alike_if(true, node, cut, 1);
  if (from_end(node, cut) == 1) return alike_if(std::same_as<P, Pool>, node, cut, 1);
  const Window& window = op.window;
  const int64_t axis = cut.axis - 1, stride = window.strides[axis];
  const int64_t extent = (window.size[axis] - 1) * window.dilations[axis] + 1;
  // A slice takes whole strides, so that one of no rows needs no fewer than none.
  const int64_t skipped = std::max<int64_t>(stride - extent, 0);
  Needs needs(node.operands().size());
  needs[0] = {.cut = cut,
              .stride = stride,
              .offset = -window.pad_before[axis],
              .halo = extent + skipped - stride,
              .most_before = window.pad_before[axis],
              .most_after = window.pad_after[axis] + skipped};
  if (!cut.is_plain() && !needs[0]->is_same_rows()) return std::nullopt;
  return with_op(needs, [op, axis](const SliceOf& slice) {
    P inner = op;
    inner.window.pad_before[axis] = slice.operands[0].before;
    inner.window.pad_after[axis] = slice.operands[0].after;
    return inner;
  });
}

Rule rule(const Conv& op, const Node& node, const Cut& cut) { return sliding(op, node, cut); }
Rule rule(const Pool& op, const Node& node, const Cut& cut) { return sliding(op, node, cut); }

// Products.

Rule rule(const Matmul& /*op*/, const Node& node, const Cut& cut) {
  if (from_end(node, cut) == 1) return with_same_op(node, {{}, Need{cut}});
  return alike_if(true, node, cut, from_end(node, cut) == 2 ? 1 : 2);
}

Rule rule(const Attention& op, const Node& node, const Cut& cut) {
  if (from_end(node, cut) != 2) return from_end(node, cut) > 2 ? alike(node, cut) : std::nullopt;
  if (op.causal && cut.groups != 1) return std::nullopt;
  Needs needs(node.operands().size() - (op.is_ragged ? 2 : 0), Need{cut});
  needs[1] = needs[2] = std::nullopt;
  needs.resize(node.operands().size());
  return with_op(needs, [op, cut](const SliceOf& slice) {
    Attention later = op;
    if (op.causal) later.diagonal += slice.rows.start * cut.span;
    return later;
  });
}

// The others work on their last axes, and treat the positions of the first ones alike.

Rule rule(const Bitcast& /*op*/, const Node& node, const Cut& cut) { return alike(node, cut); }
Rule rule(const Widen& /*op*/, const Node& node, const Cut& cut) { return alike(node, cut); }
Rule rule(const Checkpoint& /*op*/, const Node& node, const Cut& cut) { return alike(node, cut); }

template <class P, class... Ps>
concept OneOf = (std::same_as<P, Ps> || ...);

template <OneOf<Dequantize, RoundRows> P>
Rule rule(const P& /*op*/, const Node& node, const Cut& cut) {
  return alike_if(from_end(node, cut) > 1, node, cut, 1);
}

template <OneOf<Pack, Unpack> P>
Rule rule(const P& op, const Node& node, const Cut& cut) {
  return alike_if(cut.axis < op.batch_rank, node, cut, 1);
}

template <OneOf<Forest, PackRows, UnpackRows, RoundBlocks, WinogradProduct> P>
Rule rule(const P& /*op*/, const Node& node, const Cut& cut) {
  return alike_if(cut.axis == 0, node, cut, 1);
}

Rule rule(const Suppress& /*op*/, const Node& node, const Cut& cut) {
  return alike_if(cut.axis == 0, node, cut, 2);
}

Rule rule(const Fourier& /*op*/, const Node& node, const Cut& cut) {
  return alike_if(from_end(node, cut) > 2, node, cut, 1);
}

/// The first axis of the patches has all the tiles of each image in turn.
Rule rule(const WinogradInput& op, const Node& node, const Cut& cut) {
  const Shape images{node.operand(0)->shape()[0], product(op.tiles)};
  const auto need = cut.axis == 0 ? need_through_reshape({product(images)}, cut, images) : std::nullopt;
  if (!need || need->cut != Cut{} || !need->is_same_rows()) return std::nullopt;
  return with_same_op(node, {need});
}

Rule rule(const WinogradOutput& op, const Node& node, const Cut& cut) {
  const Shape images{op.positions[0], product(op.tiles())};
  const auto need = cut == Cut{} ? need_through_reshape(images, cut, {product(images)}) : std::nullopt;
  if (!need) return std::nullopt;
  return with_op(part<std::optional<Need>>({need, {}, Need{cut}}, 0, std::ssize(node.operands())),
                 [op](const SliceOf& slice) {
                   WinogradOutput some = op;
                   some.positions[0] = slice.rows.count;
                   return some;
                 });
}

Rule rule(const WinogradFilter& /*op*/, const Node& node, const Cut& cut) {
  return alike_if(cut.axis == 1, node, cut.on(0), 1);
}

SliceRule reduced_by(Reduction reduction, SliceRule rule) {
  rule.joining = SliceRule::Joining::reduced;
  rule.reduction = reduction;
  return rule;
}

}  // namespace

Values SliceOf::values() const {
  Values all(operands.size());
  std::ranges::transform(operands, all.begin(), &Operand::value);
  return all;
}

std::optional<SliceRule> rule_for_result(const Node& node, const Cut& cut) {
  return visit_primitive(node.op(), [&]<class P>(const P& op) -> Rule {
    if constexpr (P::kind == OpKind::pointwise)
      return alike(node, cut);
    else if constexpr (P::kind == OpKind::row_anchor)
      return alike_if(!contains(op.axes, cut.axis), node, cut, 1);
    else if constexpr (is_fusible(P::kind) || OneOf<P, Concat, Pad, Empty, Checkpoint>)
      return rule(op, node, cut);
    else
      return std::nullopt;  // The loader runs it, on whole tensors.
  });
}

std::optional<Cut> cut_of_result(const Node& node, size_t operand, const Cut& cut) {
  if (node.results().size() != 1) return std::nullopt;
  const auto needs_it = [&](const Cut& own) {
    const Rule rule = rule_for_result(node, own);
    return rule && rule->needs[operand] && rule->needs[operand]->cut == cut;
  };
  const Shape& shape = node.result()->shape();
  if (node.as<Reshape>()) {
    const auto same = need_through_reshape(node.operand(0)->shape(), cut, shape);
    return same && needs_it(same->cut) ? std::optional(same->cut) : std::nullopt;
  }
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    if (needs_it(cut.on(axis))) return cut.on(axis);
  return std::nullopt;
}

std::optional<SliceRule> rule_for_total(const Node& node, size_t operand, const Cut& cut) {
  if (const auto* reduce = node.as<Reduce>(); reduce && contains(reduce->axes, cut.axis)) {
    const DType dtype = node.result()->dtype();
    // A kernel multiplies in a wider type, where the product of one slice cannot overflow.
    if (reduce->reduction == Reduction::product && is_float(dtype)) return std::nullopt;
    const auto build_share = [op = *reduce, dtype](const Builder& build, const SliceOf& slice) {
      return build.add(op, {build.cast(slice.operands[0].value, is_half(dtype) ? DType::f32 : dtype)});
    };
    return reduced_by(reduce->reduction, {{Need{cut}}, build_share});
  }
  if (const int64_t last = node.operand(0)->rank() - 1;
      node.as<Matmul>() && cut.axis == (operand == 0 ? last : last - 1)) {
    const DType dtype = node.result()->dtype();
    const auto build_share = [dtype](const Builder& build, const SliceOf& slice) {
      Values operands = slice.values();
      for (Value*& each : operands) each = build.cast(each, is_half(dtype) ? DType::f32 : dtype);
      return build.add(Matmul{}, operands);
    };
    return reduced_by(Reduction::sum, {{Need{cut.on(last)}, Need{cut.on(last - 1)}}, build_share});
  }
  if (const auto* scatter = node.as<Scatter>(); scatter && scatter->combines && operand > 0) {
    Rule rule = along_map(*scatter, node, cut);
    if (rule) rule->joining = SliceRule::Joining::in_turn;
    return rule;
  }
  return std::nullopt;
}

}  // namespace kiln
