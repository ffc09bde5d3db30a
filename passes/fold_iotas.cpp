// Models index with ranges, as in `mask[arange(batch)[:, None], arange(length)]`. Sums and multiples of
// ranges are ranges again, and a gather at a range is a view, which shows that it keeps the items of a batch
// apart.

#include <algorithm>

#include "kiln/ir/primitives/indexing.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/ramps.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Larger numbers belong to hashes, which rely on wrapping around.
bool is_modest(Dim number) {
  constexpr int64_t largest = 1 << 24;
  const auto fits = [](int64_t factor) { return -largest < factor && factor < largest; };
  return fits(number.addend()) && std::ranges::all_of(number.terms(), fits, &Term::coefficient);
}

/// The elements of an i64 tensor, if they are those of an `iota`. One number repeated is such a tensor too.
std::optional<Ramp> as_range(const Value* value) {
  const Node* node = value->producer();
  if (!node || value->dtype() != DType::i64) return std::nullopt;
  std::optional<Ramp> range;
  if (const auto* iota = node->as<Iota>()) {
    range = {iota->shape, iota->strides, iota->offset};
  } else if (const auto* dims = node->as<Dims>(); dims && dims->values.size() == 1) {
    range = constant_ramp(value->shape(), dims->values[0]);
  } else if (node->as<Constant>() && value->type().elements() == 1) {
    range = constant_ramp(value->shape(), known_scalar(value)->values<int64_t>()[0]);
  } else if (const auto inner = is_view(node->op()) ? as_range(node->operand(0)) : std::nullopt) {
    range = map_through(node->op(), *inner);
  }
  return range && is_modest(range->offset) && std::ranges::all_of(range->strides, is_modest) ? range
                                                                                             : std::nullopt;
}

bool is_uniform(const Ramp& range) { return range.strides == Shape(range.strides.size()); }

bool is_natural(const Ramp& range) {
  return std::ranges::all_of(joined(range.strides, {range.offset}),
                             [](Dim each) { return provably_at_most(0, each); });
}

Value* iota_of(const Builder& build, const Ramp& range) {
  return build.add(Iota{range.shape, range.strides, range.offset});
}

Value* fold_call(const Builder& build, const Node& node, Fn fn) {
  if (fn != Fn::add && fn != Fn::mul && fn != Fn::less) return nullptr;
  const auto a = as_range(node.operand(0)), b = as_range(node.operand(1));
  if (!a || !b || (is_uniform(*a) && is_uniform(*b))) return nullptr;
  if (fn == Fn::add) return iota_of(build, plus(*a, *b, 1));
  if (fn == Fn::less)
    return is_uniform(*b) && b->offset == 0 && is_natural(*a) ? build.filled(node.result()->type(), 0)
                                                              : nullptr;
  const IndexMap zeros{a->shape, Shape(a->shape.size()), 0};
  return is_uniform(*b)   ? iota_of(build, plus(zeros, *a, b->offset))
         : is_uniform(*a) ? iota_of(build, plus(zeros, *b, a->offset))
                          : nullptr;
}

/// What the gather would find out index by index becomes a check of sizes.
Value* fold_gather(const Builder& build, const Node& node, const Gather& gather) {
  const auto range = as_range(node.operand(1));
  if (!range || is_uniform(*range) || !is_natural(*range) || gather.in_panels || is_static(range->shape))
    return nullptr;
  Dim end = range->offset + 1;
  for (size_t axis = 0; axis < range->shape.size(); ++axis)
    end += (range->shape[axis] - 1) * range->strides[axis];
  const Check check{provably_at_most(end, gather.limit) ? 0 : end * min(product(range->shape), 1),
                    Check::Relation::at_most, gather.limit, "an index must be in range", node.source()};
  if (check.is_disproved()) return nullptr;
  build.graph().add_check(check);
  return build.add(View{plus(gather.map, *range, gather.stride)}, {before_reshapes(node.operand(0))});
}

Value* fold_iota(const Builder& build, const Node& node) {
  if (const auto* call = node.as<Elementwise>()) return fold_call(build, node, call->fn);
  if (const auto* gather = node.as<Gather>()) return fold_gather(build, node, *gather);
  const auto range =
      node.as<Reshape>() && node.operand(0)->made_by<Iota>() ? as_range(node.result()) : std::nullopt;
  return range ? iota_of(build, *range) : nullptr;
}

}  // namespace

bool fold_iotas(Graph& graph) { return rewrite(graph, fold_iota); }

}  // namespace kiln
