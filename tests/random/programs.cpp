#include "kiln/random/programs.h"

#include <utility>

#include "kiln/capture/capture.h"
#include "kiln/capture/ops.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/custom.h"
#include "kiln/ir/primitives/streams.h"

namespace kiln::random {
namespace {

using namespace ops;

constexpr int64_t width = 5, variable_rows = 3;
constexpr int deepest = 2;

Array random_rows(std::mt19937_64& engine, int64_t rows, DType dtype = DType::i32) {
  Ints values(rows * width);
  for (int64_t& value : values) value = static_cast<int64_t>(engine() % 19) - 9;
  return Array::of(dtype, {rows, width}, values);
}

Tensor total(const Tensor& x) { return cast(sum(x, 0, true), DType::i32); }

/// `x` cut or filled up to a number of rows.
Tensor fitted(const Tensor& x, Dim rows) {
  return x.size(0) == rows ? x : narrow(concat({x, ones({rows, width}, DType::i32)}), 0, 0, rows);
}

/// Adds to a pool of i32 tensors of [rows, width]. A body may be recorded several times, so each has a seed
/// of its own and works on a copy.
class Writer {
 public:
  Writer(uint64_t seed, const std::vector<State>& variables, Tensors pool, int depth)
      : engine_(seed), variables_(variables), pool_(std::move(pool)), depth_(depth) {}

  Tensors write(size_t results) {
    for (int64_t steps = 1 + below(depth_ == 0 ? 7 : 4); steps > 0; --steps)
      pool_ = joined(pool_,
                     depth_ < deepest && below(100) < 45 - 15 * depth_ ? control_flow() : Tensors{plain()});
    return some(results);
  }

 private:
  int64_t below(int64_t end) { return static_cast<int64_t>(engine_() % end); }
  Tensor any() {
    return pool_[pool_.size() - 1 - below(below(2) == 0 ? std::min<int64_t>(pool_.size(), 3) : pool_.size())];
  }
  Tensors some(size_t count) {
    Tensors chosen;
    while (chosen.size() < count) chosen.push_back(any());
    return chosen;
  }
  Tensor number_below(Dim end) { return remainder(sum(any()), end); }

  Tensor plain() {
    const Tensor x = any();
    Tensor y = any();
    const State& variable = variables_[below(std::ssize(variables_))];
    switch (below(13)) {
      case 0: return flip(x, {below(2)}) - x;
      case 1: return concat({x, total(y)});
      case 2: return take_prefix(x, number_below(x.size(0) + 1));
      case 3: return cast(unsqueeze(arange(to_size(number_below(4))), {1}), DType::i32) + total(x);
      case 4:
        return cast(matmul(cast(x % 8, DType::f32), constant(random_rows(engine_, width, DType::f32))),
                    DType::i32);
      case 5: return dynamic_update(fitted(x, variable_rows), total(y), 0, number_below(variable_rows));
      case 6: return variable.read();
      case 7: variable.write(fitted(x, variable_rows)); return y;
      case 8: {
        const Tensor next = dynamic_update(variable.read(), total(x), 0, number_below(variable_rows));
        variable.write(next);
        return next;
      }
      case 9: variable.write(variable.read() * 3 + total(x)); return y;
      case 10: custom({.name = std::string(check_numerics_function)}, {x}); return y;
      default: return x * 3 + (x.size(0) == y.size(0) ? y : total(y));
    }
  }

  Function body(size_t results) {
    return [this, results, seed = engine_()](const Tensors& arguments) {
      return Writer(seed, variables_, joined(pool_, arguments), depth_ + 1).write(results);
    };
  }

  Function loop_body(size_t carried) {
    return [inner = body(carried), keeps_sizes = below(3) > 0](const Tensors& arguments) {
      Tensors next = inner(arguments);
      for (size_t i = 0; keeps_sizes && i < next.size(); ++i) next[i] = fitted(next[i], arguments[i].size(0));
      return next;
    };
  }

  Tensors control_flow() {
    const size_t count = 1 + below(3);
    const Tensors arguments = some(count);
    const Function first = body(count), second = body(count), trip = loop_body(count);
    switch (below(6)) {
      case 0: {
        const Tensors once = call(first, arguments);
        Tensors again = once;
        for (size_t i = 0; i < count; ++i) again[i] = fitted(once[i], arguments[i].size(0));
        return joined(once, call(first, again));
      }
      case 1: return conditional(number_below(2), [&] { return first({}); }, [&] { return second({}); });
      case 2: {
        const Dim trips = below(2) == 0 ? Dim(below(4)) : to_size(number_below(4));
        return repeat(
            trips,
            [&](Dim index, const Tensors& carried) {
              return trip(joined(carried, {total(carried[0]) + index}));
            },
            arguments);
      }
      case 3: {
        const auto counted = [&](const Tensors& carried) {
          return joined(trip(part(carried, 0, -1)), {carried.back() - 1});
        };
        return part(while_loop([](const Tensors& carried) { return carried.back() > 0; }, counted,
                               joined(arguments, {number_below(4)})),
                    0, -1);
      }
      case 4: {
        const auto stacking = [&](const Tensors& given) {
          const Tensors next = trip(joined(part(given, 0, -1), {unsqueeze(given.back(), {0})}));
          return joined(next, {squeeze(total(next[0]), {0})});
        };
        const Tensor sequence = any();
        return scan(stacking, arguments, {narrow(sequence, 0, 0, min(sequence.size(0), 3))});
      }
      default: {
        const auto stacking = [&](const Tensors& carried) {
          const Tensors next = trip(part(carried, 2));
          return joined(joined({carried[1] > 1, carried[1] - 1}, next), {squeeze(total(next[0]), {0})});
        };
        const Tensor trips = number_below(4);
        return part(while_stacking(stacking, joined({trips > 0, trips}, arguments)), 2);
      }
    }
  }

  std::mt19937_64 engine_;
  const std::vector<State>& variables_;
  Tensors pool_;
  int depth_;
};

}  // namespace

Sample make_program(uint64_t seed) {
  std::mt19937_64 engine(seed);
  Capture capture;
  const std::vector<State> variables{capture.variable("u", random_rows(engine, variable_rows)),
                                     capture.variable("v", random_rows(engine, variable_rows))};
  const Tensors inputs{capture.input("x", DType::i32, {Dim::symbol("n"), width}),
                       capture.input("y", DType::i32, {variable_rows, width})};
  std::vector<Output> outputs;
  for (const Tensor& result : Writer(engine(), variables, inputs, 0).write(3))
    outputs.push_back({default_output_name(outputs.size()), result});
  capture.end_entry({.inputs = inputs, .outputs = outputs});

  Sample sample{capture.finish(), {}};
  for (const int64_t rows : {2, 0, 7, 1})
    sample.runs.push_back({random_rows(engine, rows), random_rows(engine, variable_rows)});
  return sample;
}

Sample make_collectives(uint64_t seed) {
  constexpr int64_t rows = 12;
  constexpr std::array reductions{Collective::add, Collective::mul,        Collective::min,
                                  Collective::max, Collective::square_add, Collective::logical_or};
  std::mt19937_64 engine(seed);
  Capture capture;
  Tensors pool{capture.input("x", DType::i32, {rows, width})};
  for (int64_t step = 0, stage = 0; step < 8; ++step) {
    const Tensor x = pool.back(), y = pool[engine() % pool.size()];
    const Collective op = reductions[engine() % reductions.size()];
    switch (engine() % 6) {
      case 0: pool.push_back(x * 3 + y + replica_index()); break;
      case 1: pool.push_back(replicated_all_reduce(x, op) + replicated_all_reduce(y - 1, op)); break;
      case 2: pool.push_back(replicated_all_gather(flip(replicated_slice(x), {0})) - y); break;
      case 3: pool.push_back(replica_unshard(replicated_reduce_scatter(x, op) + 1, x.shape())); break;
      case 4: pool.push_back(ipu_copy(x, ++stage) - y); break;
      default:
        pool.push_back(repeat(
            2,
            [&](Dim, const Tensors& carried) { return Tensors{replicated_all_reduce(carried[0] + y, op)}; },
            {x})[0]);
    }
  }
  capture.end_entry({.inputs = Tensors{pool.front()}, .outputs = std::vector{Output{"y", pool.back()}}});
  return {capture.finish(), {{random_rows(engine, rows)}}};
}

Sample with_feeds(Sample sample) {
  const Entry plain = std::exchange(sample.module.entries[0], {});
  Graph& graph = sample.module.entries[0].graph;
  const TensorType& type = plain.graph.inputs()[0]->type();
  const Values loaded = graph.add(HostLoad{{"x"}, type.dtype, type.shape}, {}, "load")->results();
  graph.add(HostStore{{"y"}}, copy_into(graph, plain.graph, loaded), "store");
  return sample;
}

Sample behind_a_call(Sample sample) {
  Graph& graph = sample.module.entries[0].graph;
  const Body body = std::make_shared<Graph>(std::exchange(graph, {}));
  for (const Value* input : body->inputs()) graph.add_input(input->type());
  graph.set_outputs(graph.add(Invoke{body}, graph.inputs(), "call")->results());
  return sample;
}

}  // namespace kiln::random
