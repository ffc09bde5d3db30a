#include <algorithm>

#include "kiln/ir/primitives/products.h"
#include "kiln/target/shaders/shaders.h"

namespace kiln {
namespace {

/// More would fill enough of a tile to repay it.
constexpr int64_t few_queries = 4;

/// The tiles of queries, keys, weights and values just fit the shared memory.
AttentionShader tiles_for(DType dtype, Dim depth, Dim width) {
  constexpr int narrowest = AttentionShader::team * quad;
  const bool is_wide_type = size_of(dtype) == size_of(DType::f64);
  const int columns = std::max(lanes_for(width, is_wide_type ? narrowest : 4 * narrowest), narrowest);
  const int deepest = is_wide_type ? 16 : columns > 2 * narrowest ? 32 : 64;
  return {.queries = fewest_invocations / AttentionShader::team * AttentionShader::queries_each,
          .depth = std::max(lanes_for(depth, deepest), quad),
          .columns = columns};
}

}  // namespace

template <>
GpuSchedule shaders_for(const Attention& /*anchor*/, const KernelBody& body, const Gpu& /*gpu*/) {
  const TensorType& result = body.anchor->result()->type();
  const Dim batches = product(part(result.shape, 0, -2)), queries = result.shape.end()[-2],
            width = result.shape.back();
  const Dim are_many = reaches(queries, few_queries + 1);
  GpuSchedule schedule;
  if (are_many != 1) {
    const FewQueriesShader shader{std::max(lanes_for(width, usual_invocations), quad)};
    schedule.shaders.push_back(
        {shader, fewest_invocations, {(1 - are_many) * batches * queries * ceil_div(width, shader.columns)}});
  }
  if (are_many != 0) {
    const AttentionShader shader = tiles_for(result.dtype, body.anchor->operand(0)->shape().back(), width);
    const Dim tiles = batches * ceil_div(queries, shader.queries) * ceil_div(width, shader.columns);
    schedule.shaders.push_back({shader, fewest_invocations, {are_many * tiles}});
  }
  return schedule;
}

}  // namespace kiln
