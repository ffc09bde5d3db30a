// Attention with a running softmax, so that the scores of a query are never all in memory.
//
//   for each block of the keys that the workgroup's queries can see:
//     compute the block's scores, and from them each query's new maximum
//     put the weights, exp(score - maximum), in shared memory
//     sums = sums * exp(last maximum - maximum) + weights * values
//   divide the sums by the total of the weights, and apply the epilogue
//
// With many queries both products are tiled. With few, each has a workgroup, and each key an invocation.

#include <cmath>
#include <utility>

#include "kiln/codegen/body/attention_head.h"
#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/math/functions.h"
#include "kiln/codegen/shaders/team.h"
#include "kiln/codegen/shaders/tiles.h"

namespace kiln::emit {
namespace {

/// The `queries` and `columns` of one batch that this workgroup has.
class Head {
 public:
  Head(const Shader& shader, int queries, int columns)
      : Head(shader, queries, columns,
             split_index(shader.workgroup(), divide_up(width_of(shader), columns))) {}

  DType dtype() const { return compute_type(shader_.anchor().result()->dtype()); }

  Operand queries() const {
    const Value* queries = shader_.anchor().operand(0);
    const auto line = [=, this](Expr query) -> Operand::Line {
      return [=, this](Expr depth, int lanes) {
        return shader_.evaluate(queries, head_.at(query, depth, {lanes})) * head_.scale_of_queries();
      };
    };
    return operand(queries, line, /*runs_down=*/true);
  }
  Operand keys() const {
    const Value* keys = shader_.anchor().operand(1);
    const auto line = [=, this](Expr key) -> Operand::Line {
      return [=, this](Expr depth, int lanes) { return read(keys, key, depth, lanes); };
    };
    return operand(keys, line, /*runs_down=*/true);
  }
  /// Its lines are the result's columns, and its depth the keys.
  Operand values() const {
    const Value* values = shader_.anchor().operand(2);
    const auto line = [=, this](Expr column) -> Operand::Line {
      return [=, this](Expr key, int lanes) { return read(values, key, column, lanes); };
    };
    return operand(values, line, /*runs_down=*/false);
  }

  /// Minus infinity for a key that the query cannot see.
  Expr score(Expr query, Expr key, Expr product) const {
    const auto with_biases = [&] {
      Expr score = head_.scores_of(product);
      for (const Value* bias : head_.biases()) score = score + shader_.evaluate(bias, head_.at(query, key));
      return score;
    };
    return computed_if((query < head_.query_count()) & (key < end_key) & head_.is_seen_at(key - query),
                       with_biases, convert(-HUGE_VAL, dtype()));
  }

  /// Takes the sums of four consecutive columns.
  void finish(Expr query, Expr column, Expr sums, Expr largest, Expr total) const {
    const Dim width = width_of(shader_);
    when(query < head_.query_count(), [&] {
      const Expr result = head_.ending(query, largest, total)(sums);
      const auto store = [&](Expr first, Expr numbers) {
        when(first < width, [&] { shader_.finish(head_.at(query, first, {numbers.lanes()}), numbers); });
      };
      if (is_multiple(width, quad)) return store(column, result);
      loop(0, quad, [&](Expr i) { store(column + i, lane(result, i)); });
    });
  }

  Expr first_query = 0, first_column = 0;
  Expr first_key = 0, end_key = 0;  // of those that some query sees

 private:
  using Split = std::pair<Expr, Expr>;

  Head(const Shader& shader, int queries, int columns, const Split& by_columns)
      : Head(shader, queries, by_columns.second * columns,
             split_index(by_columns.first, divide_up(shader.anchor().result()->shape().end()[-2], queries))) {
  }
  Head(const Shader& shader, int queries, Expr column, const Split& by_queries)
      : first_query(by_queries.second * queries),
        first_column(column),
        shader_(shader),
        head_(shader, by_queries.first) {
    end_key = head_.end_seen_by(first_query + (queries - 1));
    first_key = lesser(head_.first_seen_by(first_query), end_key);
  }

  static Dim width_of(const Shader& shader) { return shader.anchor().result()->shape().back(); }

  Operand operand(const Value* matrix, std::function<Operand::Line(Expr)> line, bool runs_down) const {
    const Dim rows = matrix->shape().end()[-2], columns = matrix->shape().back();
    return {runs_down ? rows : columns, runs_down ? columns : rows, dtype(), std::move(line), runs_down,
            is_multiple(columns, quad)};
  }

  /// The rows past the end may be another sequence's, and a weight of zero would not hide a NaN there.
  Expr read(const Value* keys_or_values, Expr key, Expr column, int lanes) const {
    return computed_if(
        key < end_key, [&] { return shader_.evaluate(keys_or_values, head_.at_key(key, column, {lanes})); },
        filled(dtype(), lanes, 0));
  }

  const Shader& shader_;
  AttentionHead head_;
};

/// One query's maximum so far, and this member's part of the total of its weights.
class RunningSoftmax {
 public:
  RunningSoftmax(const Team& team, DType dtype)
      : team_(team), largest_(convert(-HUGE_VAL, dtype)), total_(convert(0, dtype)) {}

  /// Gives the weights of this member's scores, and the factor for the sums of earlier blocks.
  std::pair<Expr, Expr> take(Expr scores) const {
    const Expr earlier = largest_;
    // This passes over a NaN, which reaches the total through its own weight.
    Expr largest = earlier;
    for (int i = 0; i < scores.lanes(); ++i) largest = greater(lane(scores, i), largest);
    largest = team_.total(largest, greater);
    const Expr weights = exp_of_nonpositive(scores - shift_for(largest)),
               correction = correction_for(earlier, largest);
    largest_.set(largest);
    total_.set(multiply_add(total_, correction, reduce_lanes(weights, std::plus{})));
    return {weights, correction};
  }

  Expr largest() const { return largest_; }
  Expr total() const { return team_.total(total_, std::plus{}); }

 private:
  const Team& team_;
  Var largest_, total_;
};

/// Tiles deal their lines out in turn. This order gives each member of a team four consecutive keys.
Operand dealt_in_quads(Operand keys, Expr first_key) {
  keys.lines = AttentionShader::keys;
  keys.line = [=, plain = keys.line](Expr line) {
    const auto [which, member] = split_index(line, AttentionShader::team);
    return plain(first_key + member * quad + which);
  };
  return keys;
}

}  // namespace

template <>
void emit_shader(const Shader& shader, const AttentionShader& tile) {
  constexpr int block = AttentionShader::keys, each = AttentionShader::queries_each;
  const Head head(shader, tile.queries, tile.columns);
  const DType dtype = head.dtype();
  const Team team(shader, {AttentionShader::team});
  const Share own_queries{team.number(), team.count(), each}, own_keys{team.member(), team.size(), quad};
  const Share own_columns{team.member(), team.size(), tile.columns / team.size()};
  const Tile queries(dtype, tile.queries, tile.depth, /*runs_down=*/true),
      keys(dtype, block, tile.depth, /*runs_down=*/true);
  const Tile weights(dtype, tile.queries, block, /*runs_down=*/true),
      values(dtype, tile.columns, block, /*runs_down=*/false);
  const auto stage = [&](const Tile& into, const Staging& staging, Expr depth) {
    staging.fetch(depth);
    into.store(staging);
  };
  const Staging of_queries(shader, head.queries(), head.first_query, tile.queries, tile.depth);
  const Staging of_values(shader, head.values(), head.first_column, tile.columns, block);
  const Dim depth = head.queries().depth;
  const bool keeps_queries = provably_at_most(depth, tile.depth);
  if (keeps_queries) stage(queries, of_queries, 0);

  std::vector<RunningSoftmax> softmaxes;
  while (softmaxes.size() < each) softmaxes.emplace_back(team, dtype);
  const Sums sums(dtype, each, own_columns.each);
  loop(head.first_key, head.end_key, block, [&](Expr first_key) {
    const Staging of_keys(shader, dealt_in_quads(head.keys(), first_key), 0, block, tile.depth);
    const Sums products(dtype, each, quad);
    loop(0, greater(divide_up(depth, tile.depth), 1), [&](Expr piece) {
      if (!keeps_queries) stage(queries, of_queries, piece * tile.depth);
      stage(keys, of_keys, piece * tile.depth);
      barrier();
      products.add_product(queries, own_queries, keys, own_keys, tile.depth);
      if (!keeps_queries) barrier();
    });
    stage(values, of_values, first_key);
    Exprs corrections;
    for (int which = 0; which < each; ++which) {
      const Expr line = queries.line_of(own_queries, which), own_key = team.member() * quad;
      Exprs scores;
      for (int i = 0; i < quad; ++i)
        scores.push_back(
            head.score(head.first_query + line, first_key + own_key + i, lane(products[which], i)));
      const auto [own_weights, correction] = softmaxes[which].take(vector_of(scores));
      weights.store(line, own_key, own_weights);
      corrections.push_back(correction);
    }
    barrier();
    // A block is summed apart, since an f32 that has grown large rounds small terms away.
    const Sums of_block(dtype, each, own_columns.each);
    of_block.add_product(weights, own_queries, values, own_columns, block);
    for (int which = 0; which < each; ++which)
      sums[which].set(multiply_add(sums[which], corrections[which], of_block[which]));
  });
  for (int which = 0; which < each; ++which) {
    const Expr query = head.first_query + queries.line_of(own_queries, which),
               total = softmaxes[which].total();
    for (int first = 0; first < own_columns.each; first += quad)
      head.finish(query, head.first_column + values.line_of(own_columns, first),
                  some_lanes(sums[which], first, quad), softmaxes[which].largest(), total);
  }
}

template <>
void emit_shader(const Shader& shader, const FewQueriesShader& schedule) {
  const Head head(shader, 1, schedule.columns);
  const DType dtype = head.dtype();
  const int block = invocation_count(), quads = schedule.columns / quad;
  // For the values, each four columns have a team, whose members share out the keys.
  const Team everyone(shader, {block}), team(shader, {block / quads, quads});
  const Expr column = head.first_column + team.number() * quad;
  const auto of_query = head.queries().pieces_of(head.first_query),
             of_values = head.values().pieces_of(column);
  const Pointer weights = shared_array(dtype, block);

  const RunningSoftmax softmax(everyone, dtype);
  const Var sums(filled(dtype, quad, 0));
  loop(head.first_key, head.end_key, block, [&](Expr first_key) {
    const Expr key = first_key + shader.invocation();
    const auto of_key = head.keys().pieces_of(key);
    const Var products(filled(dtype, quad, 0)), of_block(filled(dtype, quad, 0));
    loop(0, select(key < head.end_key, divide_up(head.keys().depth, quad), 0), [&](Expr step) {
      products.set(multiply_add(of_query(step * quad), of_key(step * quad), products));
    });
    const auto [weight, correction] =
        softmax.take(head.score(head.first_query, key, reduce_lanes(products, std::plus{})));
    (weights + shader.invocation()).store(weight);
    barrier();
    loop(team.member(), lesser(head.end_key - first_key, block), team.size(), [&](Expr within) {
      of_block.set(multiply_add((weights + within).load(), of_values(first_key + within), of_block));
    });
    sums.set(multiply_add(sums, correction, of_block));
    barrier();
  });
  const Expr whole_sums = team.total(sums, std::plus{}), total = softmax.total();
  when(equal(team.member(), 0),
       [&] { head.finish(head.first_query, column, whole_sums, softmax.largest(), total); });
}

}  // namespace kiln::emit
