#include "kiln/capture/training/weight_update.h"

#include <cmath>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/analysis/phase.h"
#include "kiln/ir/primitives/replicas.h"

namespace kiln {
namespace {

using namespace ops;

/// One parameter's step, in f32 or f64.
struct Move {
  Tensor weight, gradient, rate, step;
  /// Gives a tensor that has the norm of the whole, of which its argument may be a part.
  std::function<Tensor(const Tensor&)> like_whole;
  /// Replaces the optimiser's variable of this name with a function of it, and gives the new value.
  std::function<Tensor(const std::string& name, const std::function<Tensor(const Tensor&)>& next)> advance;

  Tensor decayed_gradient(double decay) const {
    return decay == 0 ? gradient : accumulate(gradient, weight, decay);
  }
  Tensor along(const Tensor& direction) const { return accumulate(weight, direction, -rate); }
  Tensor first_moment(const Tensor& of, double beta) const {
    return advance("exp_avg", [&](const Tensor& old) { return accumulate_moving_average(old, of, beta); });
  }
  Tensor adam_direction(const Tensor& of, const optim::Moments& moments, double decay) const {
    const Tensor m = first_moment(of, moments.beta1);
    const Tensor v = advance("exp_avg_sq", [&](const Tensor& old) {
      return accumulate_moving_average_square(old, of, moments.beta2);
    });
    return adam_updater(weight, m, v, {step, moments.beta1, moments.beta2, moments.eps, decay});
  }

  Tensor operator()(const optim::SGD& sgd) const {
    const Tensor slope = decayed_gradient(sgd.weight_decay);
    if (sgd.momentum == 0) return along(slope);
    const Tensor velocity =
        advance("momentum_buffer", [&](const Tensor& old) { return accumulate(slope, old, sgd.momentum); });
    return along(sgd.nesterov ? accumulate(slope, velocity, sgd.momentum) : velocity);
  }
  Tensor operator()(const optim::Adam& adam) const {
    return along(adam_direction(decayed_gradient(adam.weight_decay), adam.moments, 0));
  }
  Tensor operator()(const optim::AdamW& adam) const {
    return along(adam_direction(gradient, adam.moments, adam.weight_decay));
  }
  Tensor operator()(const optim::Adamax& adamax) const {
    const double beta1 = adamax.moments.beta1;
    const Tensor slope = decayed_gradient(adamax.weight_decay), m = first_moment(slope, beta1);
    const Tensor peak = advance("exp_inf", [&](const Tensor& old) {
      return maximum(old * adamax.moments.beta2, abs(slope) + adamax.moments.eps);
    });
    return along(adamax_updater(weight, m, peak, step, beta1, 0));
  }
  Tensor operator()(const optim::LAMB& lamb) const {
    const Tensor direction = adam_direction(gradient, lamb.moments, lamb.weight_decay);
    return along(direction * trust_ratio(like_whole(weight), like_whole(direction), lamb.max_weight_norm));
  }
};

void expect_below(std::string_view name, double value, double limit = INFINITY) {
  if (value >= 0 && value < limit) return;
  fail("{} must be at least 0 and {}, not {}", name,
       std::isinf(limit) ? "finite" : fmt::format("below {}", limit), value);
}

Array initial_rate(const optim::Optimizer& optimizer) {
  return Array::of<double>(DType::f64, {},
                           {std::visit([](const auto& chosen) { return chosen.lr; }, optimizer)});
}

SourceScope named(std::string_view source) { return SourceScope(in_phase(source, Phase::weight_update)); }

}  // namespace

void check(const TrainingOptions& options) {
  if (options.accumulate < 1) fail("accumulate must be at least 1, not {}", options.accumulate);
  if (options.replicas < 1) fail("replicas must be at least 1, not {}", options.replicas);
  if (options.partitions_optimizer_state && options.replicas == 1)
    fail("partitioning the optimiser's state needs several replicas");
  if (options.partials && !is_float(*options.partials))
    fail("partials must be a float type, not {}", *options.partials);
  const auto check_optimizer = [&](const auto& optimizer) {
    expect_below("lr", optimizer.lr);
    expect_below("weight_decay", optimizer.weight_decay);
    if constexpr (requires { optimizer.max_weight_norm; })
      expect_below("max_weight_norm", optimizer.max_weight_norm.value_or(0));
    if constexpr (requires { optimizer.moments; }) {
      expect_below("beta1", optimizer.moments.beta1, 1);
      expect_below("beta2", optimizer.moments.beta2, 1);
      expect_below("eps", optimizer.moments.eps);
      if (options.partials == DType::f16)
        fail("f16 partials would lose this optimiser's second moments; use bf16");
    } else {
      expect_below("momentum", optimizer.momentum);
      if (options.partials && optimizer.momentum == 0 && options.accumulate == 1)
        fail(
            "partials would have no effect: SGD keeps no sums between calls unless it has a momentum or "
            "accumulates");
      if (optimizer.nesterov && optimizer.momentum == 0) fail("nesterov needs a momentum");
    }
  };
  std::visit(check_optimizer, options.optimizer);
}

WeightUpdate::WeightUpdate(Capture& capture, const TrainingOptions& options)
    : capture_(capture),
      options_(options),
      learning_rate_(capture.variable("optimizer.learning_rate", initial_rate(options.optimizer))),
      clock_(advance_clock()) {}

WeightUpdate::Clock WeightUpdate::advance_clock() {
  const SourceScope scope = named("optimizer");
  const State steps = capture_.variable("optimizer.step", Array(DType::i64, {})),
              counter = capture_.variable(counter_name, Array(DType::i64, {}));
  const Tensor done = steps.read();
  if (options_.accumulate == 1) {
    steps.write(done + 1);
    return {full({}, 0), full({}, true), done + 1};
  }
  const Tensor position = minimum(maximum(counter.read(), 0), options_.accumulate - 1),
               is_due = position == options_.accumulate - 1;
  steps.write(where(is_due, done + 1, done));
  counter.write(where(is_due, 0, position + 1));
  return {position, is_due, done + 1};
}

void WeightUpdate::record(const Parameter& parameter, const Tensor& gradient) {
  const SourceScope scope = named(parameter.name);
  const Tensor share =
      widened(gradient) * (1.0 / static_cast<double>(options_.accumulate * options_.replicas));
  if (options_.accumulate == 1) return apply(parameter, share);

  // Each replica sums for itself, so that they exchange gradients only once in a round.
  const Shape& shape = parameter.type.shape;
  const bool is_local = options_.replicas > 1;
  const State total = declare(parameter, "grad", shape, joined({options_.replicas}, shape), is_local);
  total.write(rounded(where(clock_.position == 0, share, share + total.read()), partials_of(parameter),
                      is_local ? Among::differing : Among::identical));
  const auto update = [&] {
    apply(parameter, cast(total.read(), share.dtype()));
    return Tensors();
  };
  conditional(clock_.is_due, update, [] { return Tensors(); });
}

void WeightUpdate::apply(const Parameter& parameter, const Tensor& share) {
  const ReplicaGroup all{options_.replicas};
  const bool is_partitioned = options_.partitions_optimizer_state;
  const Tensor whole = cast(parameter.state.read(), share.dtype());
  const Tensor weight = is_partitioned ? replica_sharded_slice(whole, all) : whole;
  const Tensor gradient = is_partitioned          ? replicated_reduce_scatter(share, Collective::add, all)
                          : options_.replicas > 1 ? replicated_all_reduce(share, Collective::add, all)
                                                  : share;
  const auto like_whole = [&](const Tensor& x) {
    return is_partitioned ? replicated_all_gather(vector_norm(x), 0, true, all) : x;
  };
  const auto advance = [&](const std::string& name, const std::function<Tensor(const Tensor&)>& next) {
    const State moment = declare(parameter, name, weight.shape(), parameter.type.shape, is_partitioned);
    Tensor value = next(cast(moment.read(), share.dtype()));
    moment.write(rounded(value, partials_of(parameter), Among::identical));
    return value;
  };
  const Move move{weight, gradient, learning_rate_.read(), clock_.step, like_whole, advance};
  const Tensor moved = rounded(std::visit(move, options_.optimizer), parameter.type.dtype, Among::identical);
  parameter.state.write(is_partitioned ? replica_unshard(moved, parameter.type.shape, all) : moved);
}

void WeightUpdate::finish(Module& module) const {
  if (options_.stochastic_rounding != StochasticRounding::off && roundings_ == 0)
    fail("stochastic rounding needs parameters or partials of f16 or bf16");
  for (Variable& variable : module.variables)
    if (wholes_.contains(variable.name)) variable.whole = wholes_.at(variable.name);
}

DType WeightUpdate::partials_of(const Parameter& parameter) const {
  return options_.partials.value_or(is_half(parameter.type.dtype) ? DType::f32 : parameter.type.dtype);
}

State WeightUpdate::declare(const Parameter& parameter, std::string_view name, const Shape& shape,
                            const Shape& whole, bool is_partitioned) {
  const std::string variable = fmt::format("optimizer.{}.{}", parameter.name, name);
  const TensorType type{partials_of(parameter), shape};
  if (is_partitioned) wholes_[variable] = whole;
  return capture_.variable(variable,
                           Literal(type, [type] { return Array(type.dtype, evaluate(type.shape)); }, 1));
}

/// The key of what is identical in all replicas follows only from what they share, so that it stays so.
Tensor WeightUpdate::rounded(const Tensor& value, DType dtype, Among replicas) {
  const StochasticRounding mode = options_.stochastic_rounding;
  if (!is_half(dtype) || mode == StochasticRounding::off ||
      (mode == StochasticRounding::replica_identical_only && replicas == Among::differing))
    return cast(value, dtype);
  const Tensor stream = random_bits(random_key(uint64_t{options_.seed} << 32 | roundings_++), {});
  Tensor time = (clock_.step * options_.accumulate + clock_.position) * options_.replicas;
  if (replicas == Among::differing) time = time + emit_all(ReplicaIndex{}, {}).front();
  return round_stochastically(value, random_key(stream + cast(time, DType::u64)), dtype);
}

}  // namespace kiln
