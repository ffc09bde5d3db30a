#include <algorithm>

#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// A constant that repeats one element becomes a broadcast of it, which other rules know as a number.
Value* shrink_uniform(const Builder& build, const Literal& literal) {
  constexpr int64_t most_elements = 16384;
  const TensorType& type = literal.type();
  const int64_t count = type.elements().constant(), size = size_of(type.dtype);
  if (count < 2 || count > most_elements || literal.recipe_depth() > 0) return nullptr;
  const Array array = literal.array();
  if (!std::ranges::equal(array.bytes().subspan(size), array.bytes().first((count - 1) * size)))
    return nullptr;
  return build.broadcast(build.constant(read_strided(array, {Ints(type.rank(), 1), Ints(type.rank()), 0})),
                         type.shape);
}

}  // namespace

bool fold_constants(Graph& graph) {
  return rewrite(graph, [&](const Builder& build, const Node& node) -> Value* {
    const std::optional<Op> folded = fold(graph, node);
    if (const auto* constant = (folded ? *folded : node.op()).as<Constant>())
      if (Value* shrunk = shrink_uniform(build, constant->value)) return shrunk;
    return folded ? build.add(*folded) : nullptr;
  });
}

}  // namespace kiln
