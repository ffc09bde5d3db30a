#include <cctype>
#include <set>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::torch {
namespace {

/// `beta * self + alpha * product`. With a `beta` of 0, even a NaN in `self` is left out.
Tensor accumulated(Call& call, const Tensor& a, const Tensor& b) {
  const Tensor addend = call.self();
  const double alpha = call.real("alpha", 1), beta = call.real("beta", 1);
  // An f16 product may be in range only once it is scaled.
  const DType dtype = a.dtype() == DType::f16 && alpha != 1 ? DType::f32 : a.dtype();
  Tensor result = ops::matmul(ops::cast(a, dtype), b);
  if (alpha != 1) result = result * call.operand("alpha").as(dtype);
  if (beta != 0) result = result + (beta == 1 ? addend : addend * call.operand("beta").as(dtype));
  return dtype == a.dtype() ? result : ops::cast(result, a.dtype());
}

Tensor accumulated(Call& call, std::string_view left, std::string_view right) {
  const Tensor a = call.tensor(left);
  return accumulated(call, a, call.tensor(right));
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

/// The sum of a batch of products is one product along a longer axis.
Results addbmm(Call& call) {
  return accumulated(call, ops::flatten(ops::transpose(call.tensor("batch1"), 0, 1), 1),
                     ops::flatten(call.tensor("batch2"), 0, 1));
}

/// The product of three tensors, each with some axes added, summed along some.
Results trilinear(Call& call) {
  call.skip({"unroll_dim"});  // an order of work
  const Tensors factors{call.tensor("i1"), call.tensor("i2"), call.tensor("i3")};
  const int64_t rank = factors[0].rank() + std::ssize(call.integers("expand1"));
  const auto all_axes_but = [&](std::string_view name) {
    std::string letters;
    for (const int64_t axis : other_axes(ops::axis_indices(call.integers(name), rank), rank))
      letters += static_cast<char>('a' + axis);
    return letters;
  };
  return ops::einsum(fmt::format("{},{},{}->{}", all_axes_but("expand1"), all_axes_but("expand2"),
                                 all_axes_but("expand3"), all_axes_but("sumdim")),
                     factors);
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
      {"addbmm", addbmm},
      {"_trilinear", trilinear},
  };
}

}  // namespace kiln::torch
