// A quantised model dequantizes before each op and quantizes after it. Around an op that only picks
// elements, neither is needed.

#include <algorithm>

#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/precision/affine.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Bytes with one zero point, and one scale that is positive and far from both ends of the range.
std::optional<Affine> match_plain(const Builder& build, Value* x) {
  const auto affine = x->dtype() == DType::f32 ? match_affine(build, x, first_axes(x->rank())) : std::nullopt;
  const auto scale = affine ? known_number(affine->scale) : std::nullopt;
  return scale && *scale > 0x1p-100 && *scale < 0x1p100 ? affine : std::nullopt;
}

/// A window that held only padding would give an infinity, which no byte stands for.
bool always_meets_the_input(const Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t widest = window.dilations[axis] == 1 ? window.size[axis] - 1 : 0;
    if (!provably_at_most(window.pad_before[axis], widest) ||
        !provably_at_most(window.pad_after[axis], widest))
      return false;
  }
  return true;
}

Value* pool_bytes(const Builder& build, const Node& node) {
  const Pool& pool = *node.as<Pool>();
  const bool picks = pool.reduction == Reduction::max || pool.reduction == Reduction::min;
  const auto input =
      picks && always_meets_the_input(pool.window) ? match_plain(build, node.operand(0)) : std::nullopt;
  if (!input) return nullptr;
  Value* centred =
      combine(build, Fn::sub, build.add(Widen{}, {build.add(pool, {input->bytes})}), input->zero);
  return combine(build, Fn::mul, build.cast(centred, DType::f32), input->scale);
}

/// `cast(round(x / scale) + zero)` to bytes, with one scale and one zero point.
struct Quantization {
  Value* x;
  double scale, zero;
  DType dtype;
};

std::optional<Quantization> match_quantization(const Node& cast) {
  const DType dtype = cast.result()->dtype();
  const auto shifted = size_of(dtype) == 1 ? match_with_number(cast.operand(0), Fn::add) : std::nullopt;
  if (!shifted || !is_call(shifted->other, Fn::round)) return std::nullopt;
  const Value* steps = shifted->other->operand(0);
  const auto scale = is_call(steps, Fn::div) ? known_number(steps->operand(1)) : std::nullopt;
  return scale ? std::optional(Quantization{steps->operand(0), *scale, shifted->number, dtype})
               : std::nullopt;
}

/// The bytes that `x` was dequantized from, if that was with the same scale and zero point.
Value* original_bytes(const Builder& build, const Quantization& wanted) {
  const auto input = match_plain(build, wanted.x);
  const auto zero = input ? known_scalar(input->zero) : std::nullopt;
  const bool is_undone = zero && zero->values<double>()[0] == wanted.zero &&
                         known_number(input->scale) == wanted.scale && input->bytes->dtype() == wanted.dtype;
  return is_undone ? input->bytes : nullptr;
}

/// Each piece of a concat is then quantized by the kernel that makes it, and only bytes are stored.
Value* quantize_pieces(const Builder& build, Quantization wanted) {
  const Node& concat = *wanted.x->producer();
  Values pieces;
  for (Value* piece : concat.operands()) {
    wanted.x = piece;
    if (pieces.emplace_back(original_bytes(build, wanted))) continue;
    Value* steps = build.add(Fn::div, {piece, build.filled(piece->type(), wanted.scale)});
    Value* shifted =
        build.add(Fn::add, {build.add(Fn::round, {steps}), build.filled(piece->type(), wanted.zero)});
    pieces.back() = build.cast(shifted, wanted.dtype);
  }
  return build.add(concat.op(), pieces);
}

Value* simplify_quantization(const Builder& build, const Node& cast) {
  const auto wanted = match_quantization(cast);
  if (!wanted) return nullptr;
  return wanted->x->made_by<Concat>() && wanted->x->only_user() ? quantize_pieces(build, *wanted)
                                                                : original_bytes(build, *wanted);
}

}  // namespace

bool keep_bytes_narrow(Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), [](const Node* node) { return node->as<Widen>() != nullptr; }))
    return false;
  const bool changed = rewrite(graph, [](const Builder& build, const Node& node) -> Value* {
    return node.as<Pool>()   ? pool_bytes(build, node)
           : node.as<Cast>() ? simplify_quantization(build, node)
                             : nullptr;
  });
  // Matching leaves behind the views of what did not fit.
  remove_dead_code(graph);
  return changed;
}

}  // namespace kiln
