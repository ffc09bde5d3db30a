// Folding reorders arithmetic, which only rounds differently as long as all the numbers are ordinary. A layer
// whose sums may be exact, or whose numbers are extreme, keeps its scale and shift in the kernel's epilogue.

#include <algorithm>
#include <cmath>
#include <limits>

#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// A larger scale could make the terms of a sum overflow, and a larger shift rounds the sum on purpose or
/// masks it.
constexpr double largest_folded = 0x1p16;
/// Sums of weights with no more digits than this, such as whole numbers, may be exact.
constexpr int few_digits = 12;

std::vector<double> numbers_of(const Value* constant) {
  return known_literal(constant)->array().values<double>();
}

bool has_digits(double number, int most) {
  int exponent = 0;
  const double digits = std::frexp(number, &exponent) * (1 << most);
  return digits == static_cast<int>(digits);
}

/// The constant, as a vector or one element, of a moderate value that varies along its last axis alone.
Value* per_channel(const Builder& build, Value* value) {
  Value* constant = before_broadcast(value);
  if (!constant->made_by<Constant>() || constant->rank() == 0 ||
      constant->type().elements() != constant->shape().back())
    return nullptr;
  const auto is_moderate = [](double number) { return std::abs(number) <= largest_folded; };
  if (!std::ranges::all_of(numbers_of(constant), is_moderate)) return nullptr;
  return build.reshape(constant, {constant->shape().back()});
}

/// A contraction with constant weights, perhaps with a bias and reshaped, that one node alone uses.
struct Layer {
  const Node* contraction;
  Value* bias = nullptr;
};

std::optional<Layer> match_layer(const Builder& build, const Value* value, bool may_have_bias = true) {
  if (!value->only_user()) return std::nullopt;
  if (value->made_by<Reshape>() && value->operand(0)->rank() > 0 &&
      value->shape().back() == value->operand(0)->shape().back())
    return match_layer(build, value->operand(0), may_have_bias);
  if (value->made_by<Matmul>() || value->made_by<Conv>())
    return value->operand(1)->made_by<Constant>() ? std::optional(Layer{value->producer()}) : std::nullopt;
  if (may_have_bias && is_call(value, Fn::add))
    for (const size_t side : {0, 1}) {
      const auto layer = match_layer(build, value->operand(side), false);
      if (Value* bias = layer ? per_channel(build, value->operand(1 - side)) : nullptr)
        return Layer{layer->contraction, bias};
    }
  return std::nullopt;
}

/// Whether no weight leaves the range of normal numbers when it is scaled, and every column whose sums may be
/// exact stays so. `scales` is empty for a shift, which no such column may take.
bool suits_folding(const Value* weights, const std::vector<double>& scales) {
  const Array array = known_literal(weights)->array();
  const bool is_f32 = array.dtype() == DType::f32;
  const double least = is_f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min(),
               most = is_f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  std::vector<double> row(array.shape().back()), factors = scales;
  factors.resize(row.size(), scales.empty() ? 1 : scales.front());
  enum class Column : uint8_t { zeros, exact, rounded };
  std::vector<Column> columns(row.size(), Column::zeros);
  for (int64_t first = 0; first < array.size(); first += std::ssize(row)) {
    array.read<double>(first, row);
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i] == 0) continue;
      const double scaled = std::abs(row[i] * factors[i]);
      if (!(scaled <= most) || (scaled < least && factors[i] != 0)) return false;
      if (columns[i] != Column::rounded)
        columns[i] = has_digits(row[i], few_digits) ? Column::exact : Column::rounded;
    }
  }
  for (size_t i = 0; i < row.size(); ++i)
    if (columns[i] == Column::exact && (scales.empty() || !has_digits(factors[i], 1))) return false;
  return true;
}

/// Adding a number and taking it away again is a way to round.
bool cancels(const Value* bias, const Value* shift) {
  const std::vector<double> a = numbers_of(bias), b = numbers_of(shift);
  for (size_t i = 0; !a.empty() && !b.empty() && i < std::max(a.size(), b.size()); ++i)
    if (a[i % a.size()] != 0 && a[i % a.size()] == -b[i % b.size()]) return true;
  return false;
}

Value* combine(const Builder& build, Fn fn, Value* x, Value* by_channel) {
  if (x->rank() == 1 && x->shape().back() == 1) x = build.broadcast(x, by_channel->shape());
  return build.add(fn, {x, build.broadcast(by_channel, x->shape())});
}

Value* fold_into_layer(const Builder& build, const Node& node) {
  const bool scales = is_call(node.result(), Fn::mul);
  const DType dtype = node.result()->dtype();
  if ((!scales && !is_call(node.result(), Fn::add)) || !is_float(dtype) || is_half(dtype) ||
      node.result()->rank() == 0)
    return nullptr;
  for (const size_t side : {0, 1}) {
    const auto layer = match_layer(build, node.operand(side));
    Value* constant = layer && (scales || layer->bias) ? per_channel(build, node.operand(1 - side)) : nullptr;
    if (!constant) continue;
    const Node& contraction = *layer->contraction;
    if (!suits_folding(contraction.operand(1), scales ? numbers_of(constant) : std::vector<double>{}) ||
        (!scales && cancels(layer->bias, constant)))
      continue;
    Value* result = contraction.result();
    if (scales) {
      Value* weights = combine(build, Fn::mul, contraction.operand(1), constant);
      result = build.graph()
                   .add(contraction.op(), {contraction.operand(0), weights}, contraction.source(), &node)
                   ->result();
    }
    return layer->bias ? combine(build, Fn::add, result,
                                 combine(build, scales ? Fn::mul : Fn::add, layer->bias, constant))
                       : result;
  }
  return nullptr;
}

}  // namespace

bool fold_batch_norms(Graph& graph) { return rewrite(graph, fold_into_layer); }

}  // namespace kiln
