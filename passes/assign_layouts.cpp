#include <algorithm>

#include "kiln/ir/primitives/rows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

const Ints* permutation_of(const Value* value) {
  const auto* transpose = value->made_by<Transpose>();
  return transpose ? &transpose->permutation : nullptr;
}

Ints channels_first(int64_t rank) { return joined<int64_t>({0, rank - 1}, part(first_axes(rank), 1, -1)); }

bool moves_channels_first(const Ints& permutation) {
  return permutation.size() > 3 && permutation == channels_first(std::ssize(permutation));
}

/// The transpose that most of the operands share. A tie goes to channels last, which the next convolution
/// wants.
std::optional<Ints> common_permutation(const Values& operands) {
  for (const Value* candidate : operands) {
    const Ints* permutation = permutation_of(candidate);
    if (!permutation) continue;
    int votes = 0;
    for (const Value* operand : operands) {
      const bool shares = permutation_of(operand) && *permutation_of(operand) == *permutation;
      const bool is_indifferent = operand->made_by<Broadcast>() || operand->made_by<Constant>();
      votes += shares ? 1 : is_indifferent ? 0 : -1;
    }
    if (votes > 0 || (votes == 0 && moves_channels_first(*permutation))) return *permutation;
  }
  return std::nullopt;
}

/// The op that does before a transpose what `op` does after it.
std::optional<Op> before_transpose(const Op& op, const Ints& permutation) {
  const Ints inverse = inverse_permutation(permutation);
  if (is_pointwise(op)) return op;
  if (const auto* concat = op.as<Concat>()) return Concat{permutation[concat->axis]};
  if (const auto* pad = op.as<Pad>()) return Pad{pick(pad->before, inverse), pick(pad->after, inverse)};
  if (const auto* slice = op.as<Slice>())
    return Slice{pick(slice->starts, inverse), pick(slice->steps, inverse), pick(slice->shape, inverse)};
  if (!op.row_axes()) return std::nullopt;
  return op.edited([&](const Attribute& attribute) {
    if (attribute.name != "axes") return;
    Ints& axes = *std::get<Ints*>(attribute.field);
    axes = pick(permutation, axes);
    std::ranges::sort(axes);
  });
}

/// Nearest upsampling is broadcasts between reshapes. With the channels last, it copies whole pixels.
Value* sink_through_repeat(const Builder& build, const Node& node) {
  const Ints* permutation = permutation_of(node.operand(0));
  if (!permutation || !moves_channels_first(*permutation)) return nullptr;
  Value* pixels = node.operand(0)->operand(0);
  const Node* user = node.result()->only_user();
  const bool repeats = node.as<Broadcast>() ? user && user->as<Reshape>()
                                            : pixels->made_by<Broadcast>() || (user && user->as<Broadcast>());
  const Shape& shape = node.result()->shape();
  if (!repeats || shape.size() < 4 || part(shape, 0, 2) != part(node.operand(0)->shape(), 0, 2))
    return nullptr;
  const Ints outward = channels_first(std::ssize(shape));
  const Shape inner = pick(shape, inverse_permutation(outward));
  return build.transpose(build.add(node.as<Broadcast>() ? Op(Broadcast{inner}) : Reshape{inner}, {pixels}),
                         outward);
}

Value* sink_transpose(const Builder& build, const Node& node) {
  if (node.as<Reshape>() || node.as<Broadcast>()) return sink_through_repeat(build, node);
  const Values tensors = node.as<Pad>() ? Values{node.operand(0)} : node.operands();
  const auto permutation = common_permutation(tensors);
  const auto op = permutation ? before_transpose(node.op(), *permutation) : std::nullopt;
  if (!op) return nullptr;
  Values operands = node.operands();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Ints* own = permutation_of(operands[i]);
    operands[i] = own && *own == *permutation
                      ? operands[i]->operand(0)
                      : build.transpose(operands[i], inverse_permutation(*permutation));
  }
  return build.transpose(build.add(*op, operands), *permutation);
}

}  // namespace

bool assign_layouts(Graph& graph) { return rewrite(graph, sink_transpose); }

}  // namespace kiln
