#include <algorithm>

#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// A piece that is itself joined or padded, and has no other use, is put together right there.
Value* put(const Builder& build, Value* whole, Shape starts, Value* piece) {
  if (const auto* concat = piece->made_by<Concat>(); concat && piece->use_count() == 1) {
    for (Value* inner : piece->producer()->operands()) {
      whole = put(build, whole, starts, inner);
      starts[concat->axis] += inner->shape()[concat->axis];
    }
    return whole;
  }
  if (const auto* pad = piece->made_by<Pad>(); pad && piece->use_count() == 1) {
    whole = put(build, whole, starts, build.broadcast(piece->operand(1), piece->shape()));
    std::ranges::transform(starts, pad->before, starts.begin(), std::plus{});
    return put(build, whole, starts, piece->operand(0));
  }
  return build.add(Update{block_of(whole->shape(), starts, piece->shape())}, {whole, piece});
}

/// A concat's operands, with those of a first operand that is a concat along the same axis written out.
Values pieces_of(const Node& concat) {
  const auto* inner = concat.operand(0)->made_by<Concat>();
  if (!inner || inner->axis != concat.as<Concat>()->axis) return concat.operands();
  return joined(pieces_of(*concat.operand(0)->producer()), part(concat.operands(), 1));
}

/// Concats that each begin with all of the one before, as in a DenseNet. They fill one buffer between
/// them, and each is a slice of it.
struct Series {
  int64_t axis;
  Values pieces;
  TensorType type;
  std::vector<std::pair<const Node*, size_t>> concats;  // with how many pieces each has
};

std::vector<Series> find_series(const Graph& graph) {
  std::vector<Series> all;
  std::map<std::pair<const Value*, int64_t>, size_t> latest;  // by first piece and axis
  for (const Node* node : graph.nodes()) {
    if (!node->as<Concat>()) continue;
    const int64_t axis = node->as<Concat>()->axis;
    const Values pieces = pieces_of(*node);
    const auto [found, is_new] = latest.try_emplace({pieces[0], axis}, all.size());
    if (is_new || part(pieces, 0, std::ssize(all[found->second].pieces)) != all[found->second].pieces) {
      found->second = all.size();
      all.push_back({.axis = axis});
    }
    Series& series = all[found->second];
    series.pieces = pieces;
    series.type = node->result()->type();
    series.concats.emplace_back(node, pieces.size());
  }
  return all;
}

void assemble(Graph& graph, const Series& series, std::vector<std::pair<Value*, Value*>>& replacements) {
  Value* whole = Builder(graph, *series.concats[0].first).add(Empty{series.type.dtype, series.type.shape});
  Shape starts(series.type.rank());
  size_t filled = 0;
  for (const auto& [concat, count] : series.concats) {
    const Builder build(graph, *concat);
    for (; filled < count; ++filled) {
      whole = put(build, whole, starts, series.pieces[filled]);
      starts[series.axis] += series.pieces[filled]->shape()[series.axis];
    }
    replacements.emplace_back(concat->result(), build.slice(whole, series.axis, 0, starts[series.axis]));
  }
}

}  // namespace

bool assemble_in_place(Graph& graph) {
  // Replacing waits, since one series may hold another's result as a piece.
  std::vector<std::pair<Value*, Value*>> replacements;
  for (const Series& series : find_series(graph)) assemble(graph, series, replacements);
  for (const auto& [concat, slice] : replacements) graph.replace(concat, slice);

  const bool has_pads = rewrite(graph, [](const Builder& build, const Node& node) -> Value* {
    const auto* pad = node.as<Pad>();
    return pad ? put(build, build.broadcast(node.operand(1), node.result()->shape()), pad->before,
                     node.operand(0))
               : nullptr;
  });
  return has_pads || !replacements.empty();
}

}  // namespace kiln
