#include <algorithm>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "kiln/ir/primitives/indexing.h"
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

/// Resizing and reflecting pick along one axis. With the channels last, they copy whole pixels.
Value* sink_through_take(const Builder& build, const Node& node) {
  const Ints* permutation = permutation_of(node.operand(0));
  const auto axis = node.as<Gather>()->axis_in(node.operand(0)->shape());
  if (!permutation || !moves_channels_first(*permutation) || !axis || *axis < 2) return nullptr;
  Value* pixels = node.operand(0)->operand(0);
  Value* indices = before_broadcast(node.operand(1));
  if (indices->shape()[1] != 1) return nullptr;
  const Ints inverse = inverse_permutation(*permutation);
  Gather gather = *node.as<Gather>();
  gather.map = {pick(gather.map.shape, inverse), IndexMap::dense(pixels->shape()).strides, 0};
  gather.stride = std::exchange(gather.map.strides[*axis - 1], 0);
  return build.transpose(
      build.add(gather, {pixels, build.broadcast(build.transpose(indices, inverse), gather.map.shape)}),
      *permutation);
}

/// A group norm is a `normalize` between reshapes. ONNX's exporters also add zeros to it.
Value* sink_through_group_norm(const Builder& build, const Node& reshape) {
  const auto shifted = match_with_number(reshape.operand(0), Fn::add);
  const Value* normal = shifted ? shifted->other : reshape.operand(0);
  const auto* normalize = normal->made_by<Normalize>();
  if (!normalize || !normal->only_user() || !normal->operand(0)->made_by<Reshape>()) return nullptr;
  const Value* image = normal->operand(0)->operand(0);
  const Ints* permutation = permutation_of(image);
  if (!permutation || !moves_channels_first(*permutation) || image->shape() != reshape.result()->shape() ||
      normal->rank() < 3 || normalize->axes != part(first_axes(normal->rank()), 2) ||
      normal->shape()[0] != image->shape()[0])
    return nullptr;
  Value* pixels = image->operand(0);
  const Dim groups = normal->shape()[1], channels = floor_div(pixels->shape().back(), groups);
  if (groups * channels != pixels->shape().back()) return nullptr;
  Normalize over_pixels = *normalize;
  over_pixels.axes = {1, 3};
  const Shape grouped{pixels->shape()[0], product(part(pixels->shape(), 1, -1)), groups, channels};
  Value* result = build.reshape(build.add(over_pixels, {build.reshape(pixels, grouped)}), pixels->shape());
  if (shifted) result = build.add(Fn::add, {result, build.filled(result->type(), shifted->number)});
  return build.transpose(result, *permutation);
}

using ValueSet = std::unordered_set<const Value*>;

/// The values from which a kernel that wants its channels last is reached, with no product in between.
ValueSet wanted_channels_last(const Graph& graph) {
  ValueSet wanted;
  for (const Node* node : graph.nodes() | std::views::reverse) {
    if (node->results().size() != 1 || node->operands().empty()) continue;
    const auto* transpose = node->as<Transpose>();
    if (transpose && moves_channels_first(inverse_permutation(transpose->permutation)))
      wanted.insert(node->operand(0));
    else if (wanted.contains(node->result()) && node->op().kind() != OpKind::strided_anchor)
      wanted.insert(node->operands().begin(), node->operands().end());
  }
  return wanted;
}

Value* sink_transpose(const ValueSet& wanted, const Builder& build, const Node& node) {
  // Two that meet must cancel at once, or the second would sink too, and keep what follows channels first.
  if (const Ints* first = node.as<Transpose>() ? permutation_of(node.operand(0)) : nullptr)
    return build.transpose(node.operand(0)->operand(0), pick(*first, node.as<Transpose>()->permutation));
  // Before an output, a transpose is better done where the image is still small.
  if (node.as<Gather>()) return wanted.contains(node.result()) ? sink_through_take(build, node) : nullptr;
  if (Value* normal = node.as<Reshape>() ? sink_through_group_norm(build, node) : nullptr) return normal;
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

bool assign_layouts(Graph& graph) {
  return rewrite(graph, std::bind_front(sink_transpose, wanted_channels_last(graph)));
}

}  // namespace kiln
