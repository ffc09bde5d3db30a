// Primitives that run other graphs. Each body takes the node's operands, sees the symbols that the node
// does, and lends the node its effects. A body's checks apply only when it runs.
//
// A result's size may be one that nothing outside can know, because the branches disagree on it or the
// body finds it out. It is then one of `sizes`: new symbols that the node defines.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// Calls of equal bodies share their steps and their code.
struct Invoke {
  Body body;
  Shape sizes;
  Types results;        // by default those of the body
  std::string overlay;  // if there is one, the body's code stays in the file until it is needed

  static std::string_view name() { return "call"; }
  static constexpr OpKind kind = OpKind::control_flow;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {{"sizes", &sizes}, {"results", &results}, {"overlay", &overlay}, {"body", &body}};
  }
  std::vector<Effect> effects() const;
  Types infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;
};

/// (condition, ...): runs the body that a bool scalar chooses.
struct Conditional {
  Body if_true;
  Body if_false;
  Shape sizes;
  Types results;  // by default those of `if_true`

  static std::string_view name() { return "conditional"; }
  static constexpr OpKind kind = OpKind::control_flow;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {{"sizes", &sizes}, {"results", &results}, {"if_true", &if_true}, {"if_false", &if_false}};
  }
  std::vector<Effect> effects() const;
  Types infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;
};

/// (carried..., invariant...): runs the body `count` times. Its outputs become its first inputs, and at
/// last the results. `sizes` stand in the types of those inputs, for the axes that change.
struct Repeat {
  Body body;
  Dim count;
  Dim index;  // a symbol that counts from 0 within the body
  Shape sizes;
  /// A promise that no trip reads what another writes to a variable, so that they may run side by side.
  bool is_parallel = false;

  static std::string_view name() { return "repeat"; }
  static constexpr OpKind kind = OpKind::control_flow;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {
        {"count", &count}, {"index", &index}, {"sizes", &sizes}, {"parallel", &is_parallel}, {"body", &body}};
  }
  std::vector<Effect> effects() const;
  Types infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;
};

/// Like `repeat`, for as long as the first carried value, a bool scalar, is true.
struct While {
  Body body;
  Shape sizes;

  static std::string_view name() { return "while"; }
  static constexpr OpKind kind = OpKind::control_flow;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"sizes", &sizes}, {"body", &body}}; }
  std::vector<Effect> effects() const;
  Types infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;
};

inline bool is_loop(const Op& op) { return op.as<Repeat>() || op.as<While>(); }

/// Those of a control-flow primitive, in the order of its attributes; none for any other.
std::vector<Body> bodies_of(const Op& op);
Op with_bodies(const Op& op, const std::vector<Body>& bodies);

/// The axis of a result that one of a node's `sizes` stands for.
struct VaryingAxis {
  Dim symbol;
  size_t result;
  size_t axis;
};
std::vector<VaryingAxis> varying_axes(const Node& node);

}  // namespace kiln
