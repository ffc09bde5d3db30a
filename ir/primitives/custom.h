#pragma once

#include "kiln/ir/op.h"

namespace kiln {

/// The custom ops that every loader has. An application may register its own in their place.
inline constexpr std::string_view print_tensor_function = "kiln.print_tensor";
inline constexpr std::string_view check_numerics_function = "kiln.check_numerics";

/// Calls a function that the application registers with the loader. The compiler knows nothing about
/// it but the types of its results and the effects that it declares.
struct Custom {
  std::string function;
  Types results;
  Literal scalars = Array(DType::f64, {0});  // these two reach the function as they are
  std::string text;
  std::vector<Effect> declared{Effect{}};  // by default it may write anything

  static std::string_view name() { return "custom"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() {
    return {{"function", &function},
            {"results", &results},
            {"scalars", &scalars},
            {"text", &text},
            {"effects", &declared}};
  }
  std::vector<Effect> effects() const { return declared; }
  Types infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;
};

}  // namespace kiln
