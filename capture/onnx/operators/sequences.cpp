#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// Each item of a list takes nodes of its own, so more than these are packed.
constexpr int64_t most_listed = 1024;

Dim position(Call& node, size_t input, Dim otherwise) {
  return node.has(input) ? to_dim(node[input]) : otherwise;
}

Results empty_sequence(Call& node) {
  node.ignore("dtype");
  return Sequence(Tensors());
}

Results insert(Call& node) {
  const Sequence items = node.sequence(0);
  return items.with(position(node, 2, items.length()), node[1]);
}

bool is_few(Dim count) { return count.is_constant() && count.constant() <= most_listed; }

Results split_up(Call& node) {
  const Tensor x = node[0];
  const int64_t axis = node.integer("axis", 0);
  const Dim length = x.size(axis);
  const bool drops_axis = !node.flag("keepdims", true) && !node.has(1);
  if (node.has(1) && node[1].rank() > 0) {
    if (is_few(node[1].size(0))) return Sequence(split(x, node.dims(1), axis));
    const Tensor bounds = pad(cumsum(node[1], 0), {1}, {0}, 0);
    require_true(all(node[1] >= 0) & (select(bounds, 0, -1) == length), "the pieces must add up to the axis");
    return Sequence::of_pieces(x, axis, bounds);
  }
  const Dim step = node.has(1) ? to_dim(node[1]) : 1, count = ceil_div(length, max(step, 1));
  require_at_most(1, step, "the length of the pieces must be positive");
  if (is_few(count)) {
    Tensors pieces;
    for (int64_t i = 0; i < count.constant(); ++i)
      pieces.push_back(drops_axis ? select(x, axis, i) : slice(x, axis, step * i, step * (i + 1)));
    return Sequence(pieces);
  }
  if (step != 1) return Sequence::of_pieces(x, axis, minimum(arange(count + 1) * step, length));
  const Tensor rows = moveaxis(x, axis, 0);
  return Sequence::of_rows(drops_axis ? rows : unsqueeze(rows, {axis_index(axis, x.rank()) + 1}));
}

Results join(Call& node) {
  const int64_t axis = node.required<int64_t>("axis");
  return node.flag("new_axis") ? node.sequence(0).stacked(axis) : node.sequence(0).concatenated(axis);
}

/// The body gets an item of each sequence, and the other inputs whole.
Results map_items(Call& node) {
  const auto& body = node.required<GraphProto>("body");
  const Dim length = node.sequence(0).length();
  Data inputs;
  for (size_t i = 0; i < body.inputs.size(); ++i) inputs.push_back(node.datum(i));
  const auto add_items = [&](Dim index, Data results) {
    Data arguments = inputs;
    for (Datum& argument : arguments)
      if (const auto* items = std::get_if<Sequence>(&argument)) {
        require_equal(items->length(), length, "the sequences must have one length");
        argument = items->at(index);
      }
    const Tensors outputs = tensors_in(node.scope().run_nested(body, arguments));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Sequence earlier = std::get<Sequence>(results[i]);
      results[i] = earlier.with(earlier.length(), outputs[i]);
    }
    return results;
  };
  Data results(body.outputs.size(), Sequence(Tensors()));
  if (node.sequence(0).list()) {
    for (int64_t i = 0; i < length.constant(); ++i) results = add_items(i, results);
    return results;
  }
  // A trial with an unknown position shows which sizes differ between the items.
  Recording& recording = Recording::current();
  const size_t earlier = recording.symbol_count();
  Forms forms;
  const Trace trial({}, [&](const Tensors&) {
    const Data first = add_items(recording.new_symbol("index"), results);
    forms =
        joined_forms(forms_of(results),
                     forms_of(first, [&](Dim size) { return recording.is_newer(size, earlier); }), "result");
    return Tensors();
  });
  const auto trip = [&](Dim index, const Tensors& parts) {
    return parts_of(add_items(index, data_from(parts, forms)), forms);
  };
  return data_from(repeat(length, trip, parts_of(results, forms)), forms);
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", join},
      {"SequenceAt", [](Call& node) -> Results { return node.sequence(0).at(to_dim(node[1])); }},
      {"SequenceConstruct", [](Call& node) -> Results { return Sequence(node.inputs()); }},
      {"SequenceEmpty", empty_sequence},
      {"SequenceErase",
       [](Call& node) -> Results { return node.sequence(0).without(position(node, 1, -1)); }},
      {"SequenceInsert", insert},
      {"SequenceLength", [](Call& node) -> Results { return from_dims({node.sequence(0).length()}, {}); }},
      {"SequenceMap", map_items},
      {"SplitToSequence", split_up},
  };
}

}  // namespace kiln::onnx
