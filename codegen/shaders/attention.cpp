// Attention with a running softmax, so that the scores of a query are never all in memory.
//
//   for each block of the keys that the workgroup's queries can see:
//     compute the block's scores, and from them each query's new maximum
//     put the weights, exp(score - maximum), in shared memory
//     sums = sums * exp(last maximum - maximum) + weights * values
//   divide the sums by the total of the weights, and apply the epilogue
//
// With many queries both products are tiled. With few, each has a workgroup, and each key an invocation.

#include <utility>

#include "kiln/codegen/body/attention_scores.h"
#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/shaders/team.h"
#include "kiln/codegen/shaders/tiles.h"

namespace kiln::emit {
namespace {

/// The `queries` and `columns` of one batch that this workgroup has.
class Head {
 public:
  Head(const Shader& shader, int queries, int columns)
      : shader_(shader),
        op_(*shader.anchor().as<Attention>()),
        scale_(op_.scale),
        last_(shader.anchor().result()->rank() - 1),
        batch_(zero_index(last_ + 1)) {
    const Shape& shape = shader.anchor().result()->shape();
    const auto [rest, column_tile] = split_index(shader.workgroup(), divide_up(shape[last_], columns));
    const auto [batch, query_tile] = split_index(rest, divide_up(shape[last_ - 1], queries));
    place(batch_, leading_loops(shape, last_ - 1), batch);
    first_query = query_tile * queries;
    first_column = column_tile * columns;
    seen_keys =
        op_.causal ? greater(lesser(first_query + queries + diagonal(), key_count()), 0) : Expr(key_count());
  }

  DType dtype() const { return compute_type(shader_.anchor().result()->dtype()); }
  Operand keys() const { return operand(1, /*runs_down=*/true); }
  /// Its lines are the result's columns, and its depth the keys.
  Operand values() const { return operand(2, /*runs_down=*/false); }
  Operand queries() const {
    Operand queries = operand(0, /*runs_down=*/true);
    queries.line = [plain = queries.line, factor = scale_.of_queries](Expr query) -> Operand::Line {
      return [line = plain(query), factor](Expr depth, int lanes) { return line(depth, lanes) * factor; };
    };
    return queries;
  }

  /// Minus infinity for a key that the query cannot see.
  Expr score(Expr query, Expr key, Expr product) const {
    Expr is_seen = (query < query_count()) & (key < key_count());
    if (op_.causal) is_seen = is_seen & (key <= query + diagonal());
    const auto with_biases = [&] {
      Expr score = scale_.applied_to(product);
      for (const Value* bias : part(shader_.anchor().operands(), 3))
        score = score + shader_.evaluate(bias, at(query, key, 1));
      return score;
    };
    return computed_if(is_seen, with_biases, convert(-HUGE_VAL, dtype()));
  }

  /// Takes the sums of four consecutive columns.
  void finish(Expr query, Expr column, Expr sums, Expr total) const {
    const Dim width = shader_.anchor().result()->shape().back();
    const Expr result = select(gives_zeros(op_, total, key_count()), 0, sums / total);
    const auto store = [&](Expr first, Expr numbers) {
      when((query < query_count()) & (first < width),
           [&] { shader_.finish(at(query, first, numbers.lanes()), numbers); });
    };
    if (is_multiple(width, quad)) return store(column, result);
    loop(0, quad, [&](Expr i) { store(column + i, lane(result, i)); });
  }

  Expr first_query = 0, first_column = 0, seen_keys = 0;

 private:
  Dim query_count() const { return shader_.anchor().result()->shape()[last_ - 1]; }
  Dim key_count() const { return shader_.anchor().operand(1)->shape()[last_ - 1]; }
  /// Beyond these bounds it hides all keys or none, and within them it fits an index.
  Dim diagonal() const { return max(min(op_.diagonal, key_count()), -query_count()); }

  Operand operand(size_t number, bool runs_down) const {
    return Operand::of(shader_, shader_.anchor().operand(number), batch_, runs_down ? last_ - 1 : last_,
                       runs_down ? last_ : last_ - 1, runs_down);
  }
  Position at(Expr row, Expr column, int lanes) const {
    return {joined(part(batch_, 0, -2), {row, column}), last_, {lanes}};
  }

  const Shader& shader_;
  const Attention& op_;
  ScoreScale scale_;
  int64_t last_;
  Index batch_;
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

  Expr total() const { return team_.total(total_, std::plus{}); }

 private:
  const Team& team_;
  Var largest_, total_;
};

/// Tiles deal their lines out in turn. This order gives each member of a team four consecutive keys.
Operand dealt_in_quads(Operand keys, Expr first_key) {
  const Dim count = std::exchange(keys.lines, AttentionShader::keys);
  keys.line = [=, plain = keys.line, dtype = keys.dtype](Expr line) -> Operand::Line {
    const auto [which, member] = split_index(line, AttentionShader::team);
    const Expr key = first_key + member * quad + which;
    return [=, read = plain(key)](Expr depth, int lanes) {
      return computed_if(key < count, [&] { return read(depth, lanes); }, filled(dtype, lanes, 0));
    };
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
  loop(0, divide_up(head.seen_keys, block), [&](Expr trip) {
    const Expr first_key = trip * block;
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
                  some_lanes(sums[which], first, quad), total);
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
  loop(0, divide_up(head.seen_keys, block), [&](Expr trip) {
    const Expr first_key = trip * block, key = first_key + shader.invocation();
    const auto of_key = head.keys().pieces_of(key);
    const Var products(filled(dtype, quad, 0)), of_block(filled(dtype, quad, 0));
    loop(0, select(key < head.seen_keys, divide_up(head.keys().depth, quad), 0), [&](Expr step) {
      products.set(multiply_add(of_query(step * quad), of_key(step * quad), products));
    });
    const auto [weight, correction] =
        softmax.take(head.score(head.first_query, key, reduce_lanes(products, std::plus{})));
    (weights + shader.invocation()).store(weight);
    barrier();
    loop(team.member(), lesser(head.seen_keys - first_key, block), team.size(), [&](Expr within) {
      of_block.set(multiply_add((weights + within).load(), of_values(first_key + within), of_block));
    });
    sums.set(multiply_add(sums, correction, of_block));
    barrier();
  });
  const Expr whole_sums = team.total(sums, std::plus{}), total = softmax.total();
  when(equal(team.member(), 0), [&] { head.finish(head.first_query, column, whole_sums, total); });
}

}  // namespace kiln::emit
