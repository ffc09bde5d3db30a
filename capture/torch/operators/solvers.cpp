#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/pivots.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

/// LAPACK's `info`: the first step that has failed, counted from 1, or else 0.
Tensor first_failure(const Tensor& has_failed) {
  const Shape none(has_failed.rank());
  return ops::argmax(ops::pad(has_failed, ops::with_size(none, -1, 1), none, false), -1);
}

Tensor first_zero_pivot(const Tensor& a) { return first_failure(ops::signed_pivots(ops::detach(a)) == 0); }

void expect_success(const Tensor& info) {
  ops::require_true(ops::all(info == 0), "the matrix is singular or not positive definite");
}

/// The operators whose names end in `_ex` give `info` too.
Results with_info(Call& call, const Tensor& result, const Tensor& info) {
  if (call.flag("check_errors")) expect_success(info);
  return {result, info};
}

Results check_errors(Call& call) {
  call.skip({"api_name", "is_matrix"});  // they word the message
  expect_success(call.tensor("info"));
  return {};
}

Results cholesky(Call& call) {
  // One triangle is read, but PyTorch's gradient is symmetric.
  const auto symmetric = [](const Tensors& dy) -> Tensors { return {(dy[0] + ops::transpose(dy[0])) * 0.5}; };
  const Tensor a = ops::with_gradient({call.self()}, {call.self()}, symmetric)[0];
  const Tensor factor =
      call.flag("upper") ? ops::transpose(ops::cholesky(ops::transpose(a))) : ops::cholesky(a);
  return with_info(call, factor, first_failure(ops::logical_not(ops::diagonal(factor, 0, -2, -1) > 0)));
}

Tensor solved_by_factor(Call& call, const Tensor& factor, const Tensor& b) {
  const Tensor lower = call.flag("upper") ? ops::transpose(factor) : factor;
  return ops::solve_triangular(ops::transpose(lower), ops::solve_triangular(lower, b), true);
}

Results cholesky_inverse(Call& call) {
  const Tensor factor = call.self();
  const Tensor inverse =
      solved_by_factor(call, factor, ops::eye(factor.size(-1), factor.size(-1), 0, factor.dtype()));
  // One triangle is read, but PyTorch's gradient fills both.
  const auto rule = [&](const Tensors& dy) -> Tensors {
    const Tensor of_product = -ops::matmul(inverse, ops::matmul(dy[0] + ops::transpose(dy[0]), inverse));
    return {call.flag("upper") ? ops::matmul(factor, of_product) : ops::matmul(of_product, factor)};
  };
  return ops::with_gradient({inverse}, {factor}, rule)[0];
}

Results solve_triangular(Call& call) {
  Tensor a = call.self();
  if (call.flag("unitriangular")) a = ops::diagonal_scatter(a, 1, 0, -2, -1);
  const bool is_upper = call.flag("upper");
  if (call.flag("left", true)) return ops::solve_triangular(a, call.tensor("B"), is_upper);
  return ops::transpose(
      ops::solve_triangular(ops::transpose(a), ops::transpose(call.tensor("B")), !is_upper));
}

Results solve(Call& call) {
  const Tensor a = call.tensor("A"), b = call.tensor("B");
  const auto solution = [&] {
    if (!call.flag("left", true)) return ops::transpose(ops::solve(ops::transpose(a), ops::transpose(b)));
    const bool has_vectors = b.rank() == 1 || b.shape() == part(a.shape(), 0, -1);
    return has_vectors ? ops::squeeze(ops::solve(a, ops::unsqueeze(b, {-1})), {-1}) : ops::solve(a, b);
  };
  return with_info(call, solution(), first_zero_pivot(a));
}

Results inverse(Call& call) {
  return with_info(call, ops::inverse(call.self()), first_zero_pivot(call.self()));
}

Results slogdet(Call& call) {
  const Tensor pivots = ops::signed_pivots(call.self());
  return {ops::prod(ops::sign(ops::detach(pivots)), -1), ops::sum(ops::log(ops::abs(pivots)), -1)};
}

}  // namespace

Operators solver_operators() {
  return {
      {"linalg_cholesky linalg_cholesky_ex", cholesky},
      {"cholesky_solve",
       [](Call& call) -> Results { return solved_by_factor(call, call.tensor("input2"), call.self()); }},
      {"cholesky_inverse", cholesky_inverse},
      {"linalg_solve_triangular", solve_triangular},
      {"linalg_solve linalg_solve_ex", solve},
      {"linalg_inv linalg_inv_ex inverse", inverse},
      {"linalg_det _linalg_det det", [](Call& call) -> Results { return ops::det(call.self()); }},
      {"linalg_slogdet _linalg_slogdet slogdet", slogdet},
      {"_linalg_check_errors", check_errors},
  };
}

}  // namespace kiln::torch
