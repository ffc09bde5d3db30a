// Sequences exist only while importing, so their lengths and the positions in them must be known.

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// Each piece takes nodes of its own, so a few bytes could otherwise ask for gigabytes.
constexpr int64_t most_pieces = 65536;

Results sequence_of(Tensors items) {
  Results results(std::move(items));
  results.is_sequence = true;
  return results;
}

/// The position that an input gives, up to `last`, which is also the default.
int64_t position(Call& node, size_t input, const Tensors& items, int64_t last) {
  const int64_t given = node.has(input) ? node.integer(input) : last;
  const int64_t index = given < 0 ? given + std::ssize(items) : given;
  if (index < 0 || index > last)
    fail("position {} is out of range for a sequence of {}", given, items.size());
  return index;
}

Results empty(Call& node) {
  node.ignore("dtype");
  return sequence_of({});
}

Results item(Call& node) {
  const Tensors items = node.sequence(0);
  return items[position(node, 1, items, std::ssize(items) - 1)];
}

Results insert(Call& node) {
  Tensors items = node.sequence(0);
  items.insert(items.begin() + position(node, 2, items, std::ssize(items)), node[1]);
  return sequence_of(items);
}

Results erase(Call& node) {
  Tensors items = node.sequence(0);
  items.erase(items.begin() + position(node, 1, items, std::ssize(items) - 1));
  return sequence_of(items);
}

Results split_up(Call& node) {
  const Tensor x = node[0];
  const int64_t axis = node.integer("axis", 0);
  const bool drops_axis = !node.flag("keepdims", true) && !node.has(1);
  if (node.has(1) && node[1].rank() > 0) return sequence_of(split(x, node.dims(1), axis));
  const int64_t step = node.has(1) ? node.integer(1) : 1;
  if (step < 1 || !x.size(axis).is_constant())
    fail("expected a fixed axis and a positive length of its pieces, got {} and {}", x.size(axis), step);
  if (const Dim count = ceil_div(x.size(axis), step); count.constant() > most_pieces)
    fail("expected at most {} pieces, got {}", most_pieces, count);
  Tensors pieces;
  for (int64_t first = 0; first < x.size(axis).constant(); first += step)
    pieces.push_back(drops_axis ? select(x, axis, first) : slice(x, axis, first, first + step));
  return sequence_of(pieces);
}

Results join(Call& node) {
  const int64_t axis = node.required<int64_t>("axis");
  return node.flag("new_axis") ? stack(node.sequence(0), axis) : concat(node.sequence(0), axis);
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", join},
      {"SequenceAt", item},
      {"SequenceConstruct", [](Call& node) { return sequence_of(node.inputs()); }},
      {"SequenceEmpty", empty},
      {"SequenceErase", erase},
      {"SequenceInsert", insert},
      {"SequenceLength", [](Call& node) -> Results { return full({}, std::ssize(node.sequence(0))); }},
      {"SplitToSequence", split_up},
  };
}

}  // namespace kiln::onnx
