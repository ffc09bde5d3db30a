#include "kiln/codegen/body/expressions.h"

#include <algorithm>
#include <bit>

#include "kiln/codegen/body/block_loaders.h"
#include "kiln/codegen/body/quantizing.h"
#include "kiln/codegen/emit/bits.h"
#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/math/functions.h"
#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/all.h"

namespace kiln::emit {
namespace {

Dim stride_at(const IndexMap& map, const Position& at) {
  return at.axis < 0 || at.lanes.count == 1 ? 0 : map.strides[at.axis];
}

/// Each lane's distance from the first.
Expr lane_offsets(const IndexMap& map, const Position& at) {
  const Dim stride = stride_at(map, at);
  return stride == 0 ? Expr(0) : lane_numbers(at.lanes.count, index_type()) * stride;
}

Expr in_active_lanes(Expr condition, const Lanes& lanes) {
  return condition.lanes() > 1 ? condition & lanes.mask() : condition;
}

Expr scalar_constant(const Array& scalar) {
  return with_wide_type(scalar.dtype(), [&]<class T>(T) {
    return convert(scalar.values<T>()[0], compute_type(scalar.dtype()));
  });
}

}  // namespace

Expressions::Expressions(const KernelBody& body, const std::vector<Pointer>& buffers)
    : body_(body), output_(buffers.back()) {
  for (const Value* input : body.graph.inputs()) addresses_.emplace(input, buffers[input->index()]);
  for (const Node* node : body.graph.nodes()) {
    const auto* dims = node->as<Dims>();
    if (!dims) continue;
    const Pointer table = Pointer::on_stack(dims->dtype, std::ssize(dims->values));
    for (size_t i = 0; i < dims->values.size(); ++i) (table + i).store(as_i64(dims->values[i]));
    addresses_.emplace(node->result(), table);
  }
}

Pointer Expressions::address(const StridedOperand& operand, const Index& index) const {
  return addresses_.at(operand.base) + offset_of(operand.map, index);
}

Expr Expressions::evaluate(const Value* expression, const Position& at, Known given) const {
  return value_at(expression, at, given);
}

void Expressions::finish(const Position& at, Known given) const {
  const Expr value = value_at(body_.result, at, given);
  before_store(value, at.lanes);
  // An axis of size 1 has stride 0, but then only one lane is active.
  const Dim stride = stride_at(body_.store, at);
  (output() + offset_of(body_.store, at.index)).store(value, at.lanes, stride == 0 ? 1 : stride);
}

Expr Expressions::value_at(const Value* value, const Position& at, Known& known) const {
  if (const auto found = known.find(value); found != known.end()) return found->second;
  const Expr computed = compute(*value->producer(), at, known);
  return known.emplace(value, computed).first->second;
}

template <>
Expr Expressions::compute(const View& /*op*/, const Node& node, const Position& at, Known& /*known*/) const {
  if (const auto scalar = known_scalar(node.result())) return scalar_constant(*scalar);
  const StridedOperand view(node.result());
  if (view.base->made_by<Dequantize>())
    return load_numbers(addresses_.at(view.base->operand(0)),
                        offset_of(view.map, at.index) + lane_offsets(view.map, at), at.lanes,
                        stride_at(view.map, at) == 1);
  return address(view, at.index).load(at.lanes, stride_at(view.map, at));
}

/// Of a view of blocks, as the weights of a product may be. Lanes along the last axis stay within one block.
template <>
Expr Expressions::compute(const Dequantize& /*op*/, const Node& node, const Position& at,
                          Known& /*known*/) const {
  const StridedOperand blocks(node.operand(0));
  const int numbers = block_format(blocks.base->dtype()).numbers;
  Index index = at.index;
  const auto [block, within] = split_index(index.back(), numbers);
  index.back() = block;
  const bool are_consecutive = at.axis == std::ssize(index) - 1;
  const Expr apart =
      are_consecutive ? lane_numbers(at.lanes.count, index_type()) : lane_offsets(blocks.map, at) * numbers;
  return load_numbers(address(blocks, index), within + apart, at.lanes, are_consecutive);
}

template <>
Expr Expressions::compute(const Iota& op, const Node& /*node*/, const Position& at, Known& /*known*/) const {
  // These are numbers and not offsets, so an index may not hold them.
  Expr number = as_i64(op.offset);
  for (size_t axis = 0; axis < at.index.size(); ++axis)
    number = number + convert(at.index[axis], DType::i64) * as_i64(op.strides[axis]);
  const Dim stride = stride_at({op.shape, op.strides, op.offset}, at);
  return stride == 0 ? number : number + lane_numbers(at.lanes.count, DType::i64) * as_i64(stride);
}

template <>
Expr Expressions::compute(const Gather& op, const Node& node, const Position& at, Known& known) const {
  const Expr indices = value_at(node.operand(1), at, known);
  const Expr positions = checked_index(node, indices, op.limit, op.wraps, at.lanes);
  if (ends_at_fault() || provably_at_most(1, op.limit)) return gathered(op, node, at, positions);
  // An empty table has no element that could stand in for the one that was asked for.
  const DType dtype = node.result()->dtype();
  return computed_if(
      Expr(op.limit) > 0, [&] { return gathered(op, node, at, positions); },
      is_block(dtype) ? Pointer::on_stack(dtype, 1).load() : filled(compute_type(dtype), at.lanes.count, 0));
}

Expr Expressions::gathered(const Gather& op, const Node& node, const Position& at, Expr positions) const {
  const Expr panel = op.in_panels ? positions >> std::countr_zero<uint64_t>(panel_width) : positions;
  const Expr column = op.in_panels ? positions & (panel_width - 1) : 0, offsets = panel * op.stride + column;
  if (const Value* table = node.operand(0); table->made_by<Dequantize>())
    return load_numbers(addresses_.at(table->operand(0)),
                        offset_of(op.map, at.index) + offsets + lane_offsets(op.map, at), at.lanes,
                        positions.lanes() == 1 && stride_at(op.map, at) == 1);
  const Pointer first = addresses_.at(node.operand(0)) + offset_of(op.map, at.index);
  if (op.in_panels && is_block(first.dtype())) return load_packed_block(first + panel * op.stride, column);
  if (positions.lanes() == 1) return (first + offsets).load(at.lanes, stride_at(op.map, at));
  return first.gather(offsets + lane_offsets(op.map, at), at.lanes);
}

template <>
Expr Expressions::compute(const Cast& op, const Node& node, const Position& at, Known& known) const {
  if (const auto found = Quantizing::giving(node.result()))
    return found->bytes(value_at(found->steps, at, known));
  if (const auto found = Quantizing::undone_by(node.result()))
    return found->centred(value_at(found->steps, at, known));
  return cast(value_at(node.operand(0), at, known), op.to);
}

template <>
Expr Expressions::compute(const Bitcast& op, const Node& node, const Position& at, Known& known) const {
  const Expr bits = to_bits(value_at(node.operand(0), at, known), node.operand(0)->dtype());
  return from_bits(reinterpret(bits, stored_type(op.to)), op.to);
}

template <>
Expr Expressions::compute(const Tabulated& op, const Node& node, const Position& at, Known& known) const {
  const std::vector<int8_t> table(op.table.begin(), op.table.end());
  return reinterpret(look_up(table, reinterpret(value_at(node.operand(0), at, known), DType::u8)), op.to);
}

template <>
Expr Expressions::compute(const Elementwise& op, const Node& node, const Position& at, Known& known) const {
  Exprs operands;
  for (const Value* operand : node.operands()) operands.push_back(value_at(operand, at, known));
  if (may_divide_by_zero(node))
    fail_when(any(in_active_lanes(equal(operands[1], 0), at.lanes)), KILN_KERNEL_DIVISION_BY_ZERO,
              [&] { return Fault{source_of(node), 0, 0}; });
  return emit::compute(op.fn, operands);
}

Expr Expressions::compute(const Node& node, const Position& at, Known& known) const {
  return visit_primitive(node.op(), [&]<class P>(const P& op) -> Expr {
    // Fusion has turned every other view into this one.
    if constexpr (P::kind == OpKind::pointwise || P::kind == OpKind::element || std::same_as<P, View> ||
                  std::same_as<P, Dequantize>)
      return compute(op, node, at, known);
    else
      fail("{}: {} cannot be part of a kernel's expression", node.source(), op.name());
  });
}

Expr Expressions::checked_index(const Node& node, Expr indices, Dim limit, bool wraps,
                                const Lanes& lanes) const {
  const Expr size = as_i64(limit), wrapped = wraps ? select(indices < 0, indices + size, indices) : indices;
  const Expr is_outside = in_active_lanes(~in_range(wrapped, size), lanes);
  fail_when(any(is_outside), KILN_KERNEL_INDEX_OUT_OF_RANGE,
            [&] { return Fault{source_of(node), first_where(is_outside, indices), size}; });
  return convert(ends_at_fault() ? wrapped : select(is_outside, 0, wrapped), index_type());
}

int64_t Expressions::source_of(const Node& node) const {
  const std::vector<const Node*> fallible = body_.fallible_nodes();
  return std::ranges::find(fallible, &node) - fallible.begin();
}

Expr offset_of(const IndexMap& map, const Index& index) {
  Expr offset = map.offset;
  for (size_t axis = 0; axis < index.size(); ++axis) offset = offset + index[axis] * map.strides[axis];
  return offset;
}

void place(Index& index, const Loops& loops, Expr trip) {
  for (size_t level = loops.size(); level-- > 1;)
    std::tie(trip, index[loops[level].axis]) = split_index(trip, loops[level].extent);
  if (!loops.empty()) index[loops.front().axis] = trip;
}

Loops leading_loops(const Shape& shape, int64_t count) {
  Loops loops;
  for (int64_t axis = 0; axis < count; ++axis)
    if (shape[axis] != 1) loops.push_back({axis, shape[axis]});
  return loops;
}

std::optional<int64_t> known_remainder(Dim extent, int64_t lanes) {
  const Dim left = extent - floor_div(extent, lanes) * lanes;
  return left.is_constant() ? std::optional(left.constant()) : std::nullopt;
}

}  // namespace kiln::emit
