// What each view does to an index map. A primitive of that kind does not compile without its rule here.

#include "kiln/ir/primitives/all.h"

namespace kiln {
namespace {

using Map = std::optional<IndexMap>;

Map through(const Reshape& op, const IndexMap& operand) { return operand.reshaped(op.shape); }
Map through(const Transpose& op, const IndexMap& operand) { return operand.transposed(op.permutation); }
Map through(const Broadcast& op, const IndexMap& operand) { return operand.broadcast(op.shape); }
Map through(const Slice& op, const IndexMap& operand) {
  return operand.sliced(op.starts, op.steps, op.shape);
}

/// A general view counts elements, so they must be evenly spaced.
Map through(const View& op, const IndexMap& operand) {
  const auto flat = operand.reshaped({product(operand.shape)});
  if (!flat) return std::nullopt;
  IndexMap map = op.map;
  for (Dim& stride : map.strides) stride *= flat->strides[0];
  map.offset = flat->offset + map.offset * flat->strides[0];
  return map;
}

}  // namespace

std::optional<IndexMap> map_through(const Op& view, const IndexMap& operand) {
  return visit_primitive(view, [&]<class P>(const P& op) -> Map {
    if constexpr (P::kind == OpKind::view)
      return through(op, operand);
    else
      throw std::logic_error("only a view has an index map");
  });
}

}  // namespace kiln
