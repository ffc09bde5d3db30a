// Primitives that use the module's variables.
#pragma once

#include "kiln/ir/op.h"

namespace kiln {

struct ReadVariable {
  std::string variable;
  DType dtype = DType::f32;
  Shape shape;

  static std::string_view name() { return "read_variable"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"variable", &variable}, {"dtype", &dtype}, {"shape", &shape}}; }
  std::vector<Effect> effects() const { return {{Effect::Kind::read, {Resource::Kind::variable, variable}}}; }
  TensorType infer(Inference& in) const {
    in.expect_operands(0);
    return {dtype, shape};
  }
  Array evaluate(const Evaluation& in) const { return in.environment.variables.at(variable); }
};

struct WriteVariable {
  std::string variable;

  static std::string_view name() { return "write_variable"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"variable", &variable}}; }
  std::vector<Effect> effects() const {
    return {{.kind = Effect::Kind::write,
             .resource = {Resource::Kind::variable, variable},
             .whole_region = true}};
  }
  std::vector<TensorType> infer(Inference& in) const {
    in.expect_operands(1);
    return {};
  }
  std::vector<Array> evaluate(const Evaluation& in) const {
    in.environment.variables.at(variable) = in[0];
    return {};
  }
};

}  // namespace kiln
