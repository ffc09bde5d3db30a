// Primitives that pass values on unchanged, and mean something only to differentiation and training.
#pragma once

#include "kiln/ir/graph.h"
#include "kiln/ir/primitives/remote.h"

namespace kiln {

/// No gradient flows back through it.
struct Detach : Mark {
  static std::string_view name() { return "detach"; }
  static constexpr OpKind kind = OpKind::transient;
  static constexpr bool has_gradient = false;
};

/// (results..., arguments..., others...): gives the first `count` operands. Their gradients go to the
/// arguments alone, by way of a body that takes the operands, with those gradients in the place of the
/// results, and gives one for each argument.
struct WithGradient {
  int64_t count = 0;
  Body body;

  static std::string_view name() { return "with_gradient"; }
  static constexpr OpKind kind = OpKind::transient;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"count", &count}, {"body", &body}}; }
  Types infer(Inference& in) const {
    if (!body) fail("a body is missing");
    const Types gradients = types_of(body->outputs());
    if (count < 0 || count > std::ssize(in.operands) || types_of(body->inputs()) != in.operands ||
        part(in.operands, count, count + std::ssize(gradients)) != gradients)
      fail("the body must take the operands, and give a gradient of each argument's type");
    return part(in.operands, 0, count);
  }
  std::vector<Array> evaluate(const Evaluation& in) const { return part(in.operands, 0, count); }
};

/// Marks the loss of a training step, and promises that its weights change only at the end of a *round* of
/// `accumulate` runs. The runs of one round can therefore overlap in a pipeline.
struct TrainingLoss : Mark {
  int64_t accumulate = 1;
  std::string counter;  // the i64 variable that counts the runs of this round

  static std::string_view name() { return "training_loss"; }
  static constexpr OpKind kind = OpKind::transient;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"accumulate", &accumulate}, {"counter", &counter}}; }
};

}  // namespace kiln
