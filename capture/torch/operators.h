// The table of ATen operators. Each file of operators/ holds the rows of one family.
#pragma once

#include "kiln/capture/ops/shape.h"
#include "kiln/capture/torch/call.h"

namespace kiln::torch {

/// Whether the results are views of the first argument, which matters once something is written.
enum class Storage : uint8_t {
  fresh,
  shared,
  detached,             // shared, but apart from gradients
  shared_if_possible,   // as for reshape: where strides can give the new shape
  shared_if_dense,      // as for ravel: where the elements lie in row-major order, without gaps
  shared_if_in_order,   // as for contiguous: where the strides stay
  shared_if_unchanged,  // as for to: where the type stays, and no other order is asked for
  shared_if_same,       // as for dropout: where it does nothing
  shared_lazily,        // as for conj: a view that changes what it reads, so that no write may follow
};

/// A node's results, in order. Leaving the last ones out is an error only if the model uses them.
struct Results {
  Results() = default;
  Results(Tensor only) : tensors{std::move(only)} {}
  Results(Tensors all) : tensors(std::move(all)) {}
  Results(std::initializer_list<Tensor> all) : tensors(all) {}

  Tensors tensors;
  /// In place of the row's, where the arguments decide.
  std::optional<Storage> storage;
};

/// A row serves every overload of its ops, and their in-place forms too.
struct Operator {
  std::string_view names;  // separated by spaces
  Results (*convert)(Call&);
  Storage storage = Storage::fresh;
};
using Operators = std::vector<Operator>;

Operators activation_operators();
Operators attention_operators();
Operators complex_operators();
Operators counting_operators();
Operators creation_operators();
Operators elementwise_operators();
Operators fourier_operators();
Operators indexing_operators();
Operators linear_algebra_operators();
Operators loss_operators();
Operators network_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators sampling_operators();
Operators scattering_operators();
Operators shape_operators();
Operators solver_operators();
Operators sorting_operators();
Operators special_operators();
Operators view_operators();
Operators window_operators();

/// Whether an operator does the same to the real and to the imaginary parts of complex operands.
bool goes_by_parts(std::string_view name);
Results convert_by_parts(const Operator& row, Call& call);

/// The maximum and the minimum of two tensors, which share the gradient at a tie even if one is constant.
Tensor larger(const Operand& a, const Operand& b);
Tensor smaller(const Operand& a, const Operand& b);

/// The modified Bessel function of the first kind and order 0, for f64.
Tensor bessel_i0(const Tensor& x);

/// For operators along an axis, which take a scalar for a vector of one element.
template <Results (*convert)(Call&)>
Results along_an_axis(Call& call) {
  call.take_scalars_as_vectors();
  Tensors results = convert(call).tensors;
  for (size_t i = 0; i < results.size(); ++i)
    if (call.gives_scalar(i)) results[i] = ops::reshape(results[i], {});
  return results;
}

/// Both `nonzero(x, as_tuple=True)` and `where(x)`.
Results nonzero_by_axis(Call& call);

struct Match {
  const Operator* row;
  bool is_in_place;
  bool goes_by_parts;
};
std::optional<Match> find_operator(const FxNode& node);

/// Such a node need not run: the export states its result as a formula.
bool only_computes_sizes(const FxNode& node);
/// The graph of a `with` block that changes nothing in inference, such as no_grad; null for any other node.
const FxGraph* region_of(const FxNode& node);

/// Throws an Error that lists every operator of the graph that Kiln lacks.
void expect_supported(const FxGraph& graph);

}  // namespace kiln::torch
