#include <cfloat>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::torch {
namespace {

enum class Dropped : uint8_t { elements, channels, with_alpha };

template <Dropped dropped>
Results dropout(Call& call) {
  const Tensor x = call.self();
  const double rate = call.real("p");
  if (!call.flag("train", true) || rate == 0) return x;
  call.expect_training("in training mode");
  if (dropped == Dropped::with_alpha) call.refuse("in training mode");
  Shape mask = x.shape();
  if (dropped == Dropped::channels && x.rank() > 2) std::fill(mask.begin() + 2, mask.end(), 1);
  return ops::dropout(x, call.random_key(), rate, mask);
}

Tensor with_running_statistics(Call& call) {
  return ops::batch_norm(call.self(), call.tensor("running_mean"), call.tensor("running_var"),
                         call.optional_tensor("weight"), call.optional_tensor("bias"), call.real("eps"));
}

Results batch_norm(Call& call) {
  const double momentum = call.real("momentum", 0.1);
  if (!call.flag("training")) {
    // For the CPU, the statistics that it gives a backward step are then empty.
    const Tensor y = with_running_statistics(call), none = ops::zeros({0}, y.dtype());
    return call.gives_empty_vector(1) ? Results{y, none, none} : y;
  }
  const bool has_running = call.has("running_mean"), has_variance = call.has("running_var");
  const bool is_shared = (has_running || has_variance || call.is_for_training()) &&
                         call.expect_training("in training mode").shares_statistics;
  const Tensor x = call.self();
  const auto [result, mean, variance] = ops::batch_norm_training(
      x, call.optional_tensor("weight"), call.optional_tensor("bias"), call.real("eps"), is_shared);
  const auto track = [&](std::string_view name, const Tensor& latest) {
    call.overwrite(name,
                   ops::accumulate_moving_average(call.tensor(name), ops::detach(latest), 1 - momentum));
  };
  const Dim samples = product(ops::with_size(x.shape(), 1, is_shared ? ops::replica_count() : 1));
  const Tensor count = Operand(samples).as(variance.dtype());
  if (has_running) track("running_mean", mean);
  if (has_variance) track("running_var", variance * (count / (count - 1)));
  return {result, ops::detach(mean), ops::rsqrt(ops::detach(variance) + call.real("eps"))};
}

Results instance_norm(Call& call) {
  call.skip({"momentum"});
  const bool has_running = call.has("running_mean"), has_variance = call.has("running_var");
  if (!call.flag("use_input_stats")) return with_running_statistics(call);
  if (has_running || has_variance) call.refuse("in training mode; call eval() before exporting");
  return ops::instance_norm(call.self(), call.optional_tensor("weight"), call.optional_tensor("bias"),
                            call.real("eps"));
}

/// A norm's result, and if they are asked for, the mean and the inverse deviation of each of `rows`' rows.
Results with_statistics(Call& call, const Tensor& result, const Tensor& rows) {
  if (call.result_count() == 1) return result;
  const Tensor wide = ops::widened(rows), scale = ops::rsqrt(ops::var(wide, -1) + call.real("eps"));
  return {result, ops::reshape(ops::mean(wide, -1), call.shape(1)), ops::reshape(scale, call.shape(2))};
}

Results layer_norm(Call& call) {
  const Tensor x = call.self();
  const int64_t first = -std::ssize(call.dims("normalized_shape"));
  const Tensor y = ops::layer_norm(x, call.optional_tensor("weight"), call.optional_tensor("bias"),
                                   call.real("eps", 1e-5), first);
  // In PyTorch, only a group norm's statistics have a gradient.
  return with_statistics(call, y, ops::detach(ops::flatten(x, first)));
}

Results rms_norm(Call& call) {
  const double epsilon = call.real("eps", call.dtype() == DType::f64 ? DBL_EPSILON : FLT_EPSILON);
  return ops::rms_norm(call.self(), call.optional_tensor("weight"), epsilon,
                       -std::ssize(call.dims("normalized_shape")));
}

Results group_norm(Call& call) {
  call.skip({"N", "C", "HxW"});
  const Tensor x = call.self();
  const Dim groups = call.dim(call.has("group") ? "group" : "num_groups");
  const Tensor y = ops::group_norm(x, groups, call.optional_tensor("weight"), call.optional_tensor("bias"),
                                   call.real("eps", 1e-5));
  return with_statistics(call, y, ops::flatten(ops::unflatten(x, 1, {groups, -1}), 2));
}

Results weight_norm(Call& call) {
  const Tensor direction = ops::widened(call.tensor("v"));
  const int64_t axis = call.integer("dim", 0);
  // An axis of -1 means none, not the last.
  const Ints kept = axis == -1 ? Ints{} : Ints{ops::axis_index(axis, direction.rank())};
  return direction *
         (call.tensor("g") / ops::vector_norm(direction, 2, other_axes(kept, direction.rank()), true));
}

}  // namespace

Operators network_operators() {
  return {
      {"dropout", dropout<Dropped::elements>, Storage::shared_if_same},
      {"feature_dropout", dropout<Dropped::channels>, Storage::shared_if_same},
      {"alpha_dropout feature_alpha_dropout", dropout<Dropped::with_alpha>, Storage::shared_if_same},
      {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training",
       batch_norm},
      {"instance_norm", instance_norm},
      {"layer_norm native_layer_norm", layer_norm},
      {"rms_norm", rms_norm},
      {"group_norm native_group_norm", group_norm},
      {"_weight_norm", weight_norm},
  };
}

}  // namespace kiln::torch
