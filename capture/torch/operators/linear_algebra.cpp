#include <cctype>
#include <set>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

/// `beta * self + alpha * product`. With a `beta` of 0, even a NaN in `self` is left out.
Tensor accumulated(Call& call, std::string_view left, std::string_view right) {
  const Tensor a = call.tensor(left), b = call.tensor(right), addend = call.self();
  const double alpha = call.real("alpha", 1), beta = call.real("beta", 1);
  // An f16 product may be in range only once it is scaled.
  const DType dtype = a.dtype() == DType::f16 && alpha != 1 ? DType::f32 : a.dtype();
  Tensor result = ops::matmul(ops::cast(a, dtype), b);
  if (alpha != 1) result = result * call.operand("alpha").as(dtype);
  if (beta != 0) result = result + (beta == 1 ? addend : addend * call.operand("beta").as(dtype));
  return dtype == a.dtype() ? result : ops::cast(result, a.dtype());
}

Results product_with(Call& call, std::string_view other) {
  return ops::matmul(call.self(), call.tensor(other));
}

Results einsum(Call& call) {
  call.skip({"path"});  // an order of work
  const std::string equation = call.text("equation");
  const Tensors operands = call.tensors("tensors");
  Results result = ops::einsum(equation, operands);
  // With one operand and no sum, it only takes diagonals and reorders axes.
  std::string letters = equation.substr(0, equation.find('-'));
  std::erase_if(letters, [](unsigned char c) { return std::isalpha(c) == 0; });
  const int64_t repeats = std::ssize(letters) - std::ssize(std::set(letters.begin(), letters.end()));
  if (operands.size() == 1 && result.tensors[0].rank() == operands[0].rank() - repeats)
    result.storage = Storage::shared;
  return result;
}

Results cholesky(Call& call) {
  // One triangle is read, but PyTorch's gradient is symmetric.
  const auto symmetric = [](const Tensors& dy) -> Tensors { return {(dy[0] + ops::transpose(dy[0])) * 0.5}; };
  const Tensor a = ops::with_gradient({call.self()}, {call.self()}, symmetric)[0];
  return call.flag("upper") ? ops::transpose(ops::cholesky(ops::transpose(a))) : ops::cholesky(a);
}

Results solve_triangular(Call& call) {
  Tensor a = call.self();
  if (call.flag("unitriangular")) a = ops::diagonal_scatter(a, 1, 0, -2, -1);
  const bool is_upper = call.flag("upper");
  if (call.flag("left", true)) return ops::solve_triangular(a, call.tensor("B"), is_upper);
  return ops::transpose(
      ops::solve_triangular(ops::transpose(a), ops::transpose(call.tensor("B")), !is_upper));
}

}  // namespace

Operators linear_algebra_operators() {
  return {
      {"linear",
       [](Call& call) -> Results {
         return ops::linear(call.self(), call.tensor("weight"), call.optional_tensor("bias"));
       }},
      {"matmul linalg_matmul", [](Call& call) { return product_with(call, "other"); }},
      {"mm bmm", [](Call& call) { return product_with(call, "mat2"); }},
      {"mv", [](Call& call) { return product_with(call, "vec"); }},
      {"dot", [](Call& call) { return product_with(call, "tensor"); }},
      {"outer",
       [](Call& call) -> Results { return ops::outer(call.promoted("self"), call.promoted("vec2")); }},
      {"addmm", [](Call& call) -> Results { return accumulated(call, "mat1", "mat2"); }},
      {"addmv", [](Call& call) -> Results { return accumulated(call, "mat", "vec"); }},
      {"baddbmm", [](Call& call) -> Results { return accumulated(call, "batch1", "batch2"); }},
      {"einsum", einsum},
      {"linalg_cross",
       [](Call& call) -> Results {
         return ops::cross(call.self(), call.tensor("other"), call.integer("dim", -1));
       }},
      {"linalg_cholesky", cholesky},
      {"linalg_solve_triangular", solve_triangular},
      {"linalg_det _linalg_det det", [](Call& call) -> Results { return ops::det(call.self()); }},
  };
}

}  // namespace kiln::torch
