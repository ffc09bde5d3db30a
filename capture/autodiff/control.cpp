// The backward pass of a body is a body too. It runs the forward one again, so that nothing that a body
// computes is kept for it but a loop's carried values.
#include "kiln/ir/primitives/control.h"

#include <algorithm>

#include "kiln/capture/autodiff/rules.h"
#include "kiln/capture/autodiff/unknown_gradient.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/trace.h"
#include "kiln/ir/primitives/gradients.h"

namespace kiln::autodiff {
namespace {

using namespace ops;

/// A second run must do nothing twice, and see what the first one saw.
void expect_repeatable(const Step& step) {
  const Node& node = step.node();
  for (const Effect& effect : node.op().effects()) {
    if (effect.resource.kind == Resource::Kind::size || effect.target == Effect::Target::result) continue;
    const auto is_change = [&](const Effect& other) {
      return other.kind != Effect::Kind::read && other.resource.may_overlap(effect.resource);
    };
    const auto changes_it = [&](const Node* later) {
      return std::ranges::any_of(later->op().effects(), is_change);
    };
    if (is_change(effect) || std::ranges::any_of(step.later_nodes(), changes_it))
      fail("{}: {} has no gradient here: its body would run again, but uses {} '{}', which changes",
           node.source(), node.op().name(), Resource::kind_names[static_cast<int>(effect.resource.kind)],
           effect.resource.name);
  }
}

/// The wanted operands' gradients through one run of `body`.
Tensors pulled_back(const Graph& body, const Tensors& operands, const Ints& wanted,
                    const Gradients& of_outputs, const Gradients& totals = {}) {
  return or_zeros(Tape(body, operands, wanted).pull_back(of_outputs, totals), pick(operands, wanted));
}

void give_all(Step& step, const Ints& positions, const Tensors& gradients) {
  for (size_t i = 0; i < positions.size(); ++i) step.give(positions[i], gradients[i]);
}

/// Runs the loop again to stack the carried values that the backward trips need, and then those, last first.
/// They carry the gradients of the carried values, and the running totals of the others'.
void pull_back_trips(Step& step, const Graph& body, Dim count, std::optional<Dim> index) {
  const int64_t carried = std::ssize(body.outputs());
  const Tensors operands = step.operands(), initial = part(operands, 0, carried),
                invariant = part(operands, carried);
  Ints wanted;
  Tensors last_gradients;
  const Gradients of_results = step.gradients();
  for (int64_t i = 0; i < std::ssize(operands); ++i) {
    if (i < carried ? !is_float(operands[i].dtype()) : !step.wants(i)) continue;
    wanted.push_back(i);
    last_gradients.push_back(
        (i < carried ? of_results[i] : step.take_total(i)).value_or(zeros_like(operands[i])));
  }

  Types arguments = types_of(body.inputs());
  for (const Tensor& gradient : last_gradients) arguments.push_back(gradient.type());
  const Trace trace(arguments, [&](const Tensors& given) {
    const Tensors gradients = part(given, std::ssize(operands));
    Gradients of_outputs(carried), totals(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i)
      (wanted[i] < carried ? of_outputs[wanted[i]] : totals[i]) = gradients[i];
    return pulled_back(body, part(given, 0, std::ssize(operands)), wanted, of_outputs, totals);
  });
  const Body backward = trace.close({});
  Ints kept = first_axes(carried);
  std::erase_if(kept, [&](int64_t i) { return backward->inputs()[i]->use_count() == 0; });

  const auto at = [&](Dim trip) {
    return index ? std::map<std::string, Dim>{{*index->symbol_name(), trip}} : std::map<std::string, Dim>{};
  };
  const auto forward_trip = [&](Dim trip, const Tensors& values) {
    return joined(apply_graph(body, all_present(joined(values, invariant)), at(trip)), pick(values, kept));
  };
  const Tensors stacks =
      kept.empty() ? Tensors() : part(repeat_stacking(count, forward_trip, initial), carried);
  const auto backward_trip = [&](Dim from_end, const Tensors& gradients) {
    const Dim trip = count - 1 - from_end;
    std::vector<OptionalTensor> values(carried);
    for (size_t i = 0; i < kept.size(); ++i) values[kept[i]] = squeeze(narrow(stacks[i], 0, trip, 1), {0});
    return apply_graph(*backward, joined(values, all_present(joined(invariant, gradients))), at(trip));
  };
  give_all(step, wanted, repeat(count, backward_trip, last_gradients));
}

void expect_steady_loop(const Step& step, const Shape& changing_sizes) {
  expect_repeatable(step);
  if (!changing_sizes.empty())
    fail("{}: {} has no gradient here: its carried values change their shapes", step.node().source(),
         step.node().op().name());
}

}  // namespace

template <>
void pull_back(const Invoke& op, Step& step) {
  expect_repeatable(step);
  const Gradients of_results = step.gradients();
  const Ints wanted = step.wanted();
  const auto backward = [&](const Tensors& operands) {
    return pulled_back(*op.body, operands, wanted, of_results);
  };
  give_all(step, wanted, call(backward, step.operands()));
}

template <>
void pull_back(const Conditional& op, Step& step) {
  expect_repeatable(step);
  const Tensors operands = step.operands();
  const Gradients of_results = step.gradients();
  const Ints wanted = step.wanted();
  const auto backward = [&](const Body& body) {
    return [&, body] { return pulled_back(*body, operands, wanted, of_results); };
  };
  give_all(step, wanted, conditional(operands[0], backward(op.if_true), backward(op.if_false)));
}

template <>
void pull_back(const Repeat& loop, Step& step) {
  expect_steady_loop(step, loop.sizes);
  pull_back_trips(step, *loop.body, loop.count, loop.index);
}

template <>
void pull_back(const While& loop, Step& step) {
  expect_steady_loop(step, loop.sizes);
  const int64_t carried = std::ssize(loop.body->outputs());
  const Tensors operands = step.operands();
  const auto counting_trip = [&](const Tensors& values) {
    const Tensors arguments = joined(part(values, 0, carried), part(operands, carried));
    return joined(apply_graph(*loop.body, all_present(arguments)), {values.back() + 1});
  };
  const Tensors last = while_loop([](const Tensors& values) { return values[0]; }, counting_trip,
                                  joined(part(operands, 0, carried), {zeros({}, DType::i64)}));
  pull_back_trips(step, *loop.body, to_size(last.back()), std::nullopt);
}

template <>
void pull_back(const WithGradient& op, Step& step) {
  const auto& [count, body] = op;
  expect_known_gradient(*body);
  const Tensors operands = joined(or_zeros(step.gradients(), step.results()), part(step.operands(), count));
  for (int64_t i = count; const Tensor& gradient : apply_graph(*body, all_present(operands)))
    step.give(i++, gradient);
}

}  // namespace kiln::autodiff
