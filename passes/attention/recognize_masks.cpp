// Models build a causal mask by comparing two ranges, and then add it to the scores. The kernel can skip the
// keys that such a mask hides, but only if it knows the band that is left.

#include <algorithm>
#include <cmath>

#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/passes/attention/passes.h"
#include "kiln/passes/ramps.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Masks are made in a few steps. The bound keeps the search out of the model's own computation.
constexpr int deepest = 24;

bool is_never_negative(const Ramp& ramp) {
  Dim least = ramp.offset;
  for (size_t axis = 0; axis < ramp.shape.size(); ++axis)
    least += min(ramp.strides[axis], 0) * (ramp.shape[axis] - 1);
  return provably_at_most(0, least);
}

/// One number where none of some ramps is negative, and another elsewhere.
struct Mask {
  std::vector<Ramp> limits;
  Array inside, outside;

  /// Itself, and where there is one limit, the same seen from its other side.
  std::vector<Mask> spellings() const {
    if (limits.size() != 1) return {*this};
    return {*this, {{plus(constant_ramp(limits[0].shape, -1), limits[0], -1)}, outside, inside}};
  }
};

class MaskReader {
 public:
  std::optional<Mask> mask_of(const Value* value, int depth = 0) {
    if (const auto known = masks_.find(value); known != masks_.end()) return known->second;
    return masks_[value] =
               depth < deepest && value->producer() ? find_mask(*value->producer(), depth + 1) : std::nullopt;
  }

 private:
  std::optional<Ramp> ramp_of(const Value* value, int depth) {
    if (const auto known = ramps_.find(value); known != ramps_.end()) return known->second;
    const bool may_be = depth < deepest && value->producer() && value->dtype() == DType::i64;
    return ramps_[value] = may_be ? find_ramp(*value->producer(), depth + 1) : std::nullopt;
  }

  std::optional<Ramp> find_ramp(const Node& node, int depth) {
    const Value* value = node.result();
    if (const auto scalar = known_scalar(value))
      return constant_ramp(value->shape(), scalar->values<int64_t>()[0]);
    if (const auto* iota = node.as<Iota>()) return Ramp{iota->shape, iota->strides, iota->offset};
    if (const auto* dims = node.as<Dims>(); dims && dims->values.size() == 1)
      return constant_ramp(value->shape(), dims->values[0]);
    const bool is_sum = is_call(value, Fn::add) || is_call(value, Fn::sub);
    const auto first = is_sum || is_view(node.op()) ? ramp_of(node.operand(0), depth) : std::nullopt;
    if (!first || !is_sum) return first ? map_through(node.op(), *first) : std::nullopt;
    const auto second = ramp_of(node.operand(1), depth);
    return second ? std::optional(plus(*first, *second, is_call(value, Fn::add) ? 1 : -1)) : std::nullopt;
  }

  std::optional<Mask> find_mask(const Node& node, int depth) {
    if (node.results().size() != 1) return std::nullopt;
    // A lookup in a table of one number is what is left of a mask of padding that pads nothing.
    if (const auto scalar = known_scalar(node.as<Gather>() ? node.operand(0) : node.result()))
      return Mask{{}, scalar->reshaped({}), scalar->reshaped({})};
    if (is_view(node.op())) return viewed(node, depth);
    if (const auto comparison = compared(node, depth)) return comparison;
    if (!is_pointwise(node.op()) || may_divide_by_zero(node)) return std::nullopt;
    std::vector<Mask> operands;
    for (const Value* operand : node.operands()) {
      const auto mask = mask_of(operand, depth);
      if (!mask) return std::nullopt;
      operands.push_back(*mask);
    }
    return in_some_spelling(node, operands);
  }

  std::optional<Mask> viewed(const Node& view, int depth) {
    std::optional<Mask> mask = mask_of(view.operand(0), depth);
    if (!mask) return std::nullopt;
    for (Ramp& limit : mask->limits) {
      const auto moved = map_through(view.op(), limit);
      if (!moved) return std::nullopt;
      limit = *moved;
    }
    return mask;
  }

  std::optional<Mask> compared(const Node& node, int depth) {
    const bool is_strict = is_call(node.result(), Fn::less);
    if (!is_strict && !is_call(node.result(), Fn::less_equal)) return std::nullopt;
    const auto low = ramp_of(node.operand(0), depth), high = ramp_of(node.operand(1), depth);
    if (!low || !high) return std::nullopt;
    Ramp limit = plus(*high, *low, -1);
    if (is_strict) limit.offset += -1;
    const auto truth = [](int64_t holds) { return Array::of(DType::boolean, {}, Ints{holds}); };
    return Mask{{limit}, truth(1), truth(0)};
  }

  /// Tries each spelling of the operands from `first` on.
  static std::optional<Mask> in_some_spelling(const Node& node, std::vector<Mask> operands,
                                              size_t first = 0) {
    if (first == operands.size()) return combined(node, operands);
    for (const Mask& spelling : Mask(operands[first]).spellings()) {
      operands[first] = spelling;
      if (auto mask = in_some_spelling(node, operands, first + 1)) return mask;
    }
    return std::nullopt;
  }

  /// Nothing unless the node gives one number wherever any operand is outside its limits.
  static std::optional<Mask> combined(const Node& node, const std::vector<Mask>& operands) {
    constexpr size_t most_limits = 4;
    const auto result_for = [&](unsigned are_outside) {
      std::vector<Array> numbers;
      numbers.reserve(operands.size());
      for (const Mask& mask : operands)
        numbers.push_back((are_outside >> numbers.size() & 1) != 0 ? mask.outside : mask.inside);
      return evaluate_node(node.op(), numbers, {node.result()->dtype(), {}});
    };
    Mask result{{}, result_for(0), result_for(~0U)};
    unsigned have_limits = 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      result.limits = joined(result.limits, operands[i].limits);
      if (!operands[i].limits.empty()) have_limits |= 1U << i;
    }
    for (unsigned some = have_limits; some != 0; some = (some - 1) & have_limits)
      if (result_for(some) != result.outside) return std::nullopt;
    return result.limits.size() <= most_limits ? std::optional(result) : std::nullopt;
  }

  std::unordered_map<const Value*, std::optional<Mask>> masks_;
  std::unordered_map<const Value*, std::optional<Ramp>> ramps_;
};

/// Whether the ramp rises by `slope` with the key, falls by it with the query, and is the same in each batch.
bool has_slope(const Ramp& ramp, int64_t slope) {
  const Shape strides = joined(Shape(ramp.shape.size() - 2), {-slope, slope});
  for (size_t axis = 0; axis < strides.size(); ++axis)
    if (ramp.strides[axis] != strides[axis] && ramp.shape[axis] != 1) return false;
  return true;
}

/// The attention that hides by itself what the mask hides.
std::optional<Attention> with_band(Attention op, Mask mask, const Node& node) {
  const double hiding = mask.outside.values<double>()[0];
  const auto [queries, keys] =
      std::pair(node.result()->shape().end()[-2], node.operand(1)->shape().end()[-2]);
  std::erase_if(mask.limits, is_never_negative);
  if (mask.inside.values<double>()[0] != 0) return std::nullopt;
  if (mask.limits.empty()) return op;

  // The limits say that key - query is at most `diagonal`, and more than `diagonal - window`.
  if (op.causal) return std::nullopt;
  std::optional<Dim> diagonal, earliest;
  for (const Ramp& limit : mask.limits)
    if (has_slope(limit, -1))
      diagonal = min(diagonal.value_or(limit.offset), limit.offset);
    else if (has_slope(limit, 1))
      earliest = max(earliest.value_or(-limit.offset), -limit.offset);
    else
      return std::nullopt;
  if (!diagonal && queries == 1) diagonal = keys - 1;
  if (!diagonal) return std::nullopt;
  const Dim window = earliest ? *diagonal - *earliest + 1 : 0;
  if (!window.is_constant() || (earliest && window.constant() < 1)) return std::nullopt;

  // A finite number hides a key only beside another that nothing hides.
  constexpr double far_below_any_score = -1e30;
  const bool sees_a_key = provably_at_most(0, *diagonal) && provably_at_most(queries + *diagonal, keys);
  if (hiding != -HUGE_VAL &&
      !(hiding <= far_below_any_score && sees_a_key && op.biases_among(node.operands()).size() == 1))
    return std::nullopt;
  std::tie(op.causal, op.diagonal, op.window) = std::tuple(true, *diagonal, window.constant());
  return op;
}

}  // namespace

bool recognize_masks(Graph& graph) {
  MaskReader reader;
  return rewrite(graph, [&](const Builder& build, const Node& node) -> Value* {
    const auto* op = node.as<Attention>();
    for (int64_t bias = 3; op && bias < std::ssize(node.operands()) - op->operands_after_biases(); ++bias) {
      const std::optional<Mask> mask = reader.mask_of(node.operand(bias));
      for (const Mask& spelling : mask ? mask->spellings() : std::vector<Mask>{})
        if (const auto banded = with_band(*op, spelling, node))
          return build.add(*banded, joined(part(node.operands(), 0, bias), part(node.operands(), bias + 1)));
    }
    return nullptr;
  });
}

}  // namespace kiln
