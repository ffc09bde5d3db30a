#include "kiln/random/sampler.h"

#include <algorithm>
#include <cmath>

#include "kiln/compiler/verify/cross_check.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/scatter.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/passes.h"

namespace kiln::random {
namespace {

constexpr int64_t most_elements = 30000;

bool rounds(const Node& node) {
  if (!is_float(node.result()->dtype())) return false;
  if (const auto* reduce = node.as<Reduce>()) return reduce->reduction <= Reduction::product;
  if (const auto* scatter = node.as<Scatter>()) return scatter->combines;
  if (const auto* pool = node.as<Pool>()) return pool->reduction <= Reduction::product;
  if (const auto* call = node.as<Elementwise>()) return call->fn >= Fn::sqrt && call->fn <= Fn::pow;
  return node.op().row_axes() || node.as<Matmul>() || node.as<Conv>() || node.as<Attention>();
}

double rounding_error(DType dtype) {
  return dtype == DType::f16 ? 0x1p-11 : dtype == DType::bf16 ? 0x1p-8 : 1e-6;
}

double largest_magnitude(const Array& array) {
  double largest = 0;
  for (const double x : array.values<double>())
    if (std::isfinite(x)) largest = std::max(largest, std::abs(x));
  return largest;
}

Array widened(const Array& array) {
  return is_float(array.dtype()) ? Array::of(DType::f64, array.shape(), array.values<double>()) : array;
}

}  // namespace

Sampler::Sampler(uint64_t seed) : engine_(seed), runs_(1) {
  sample_.module.entries.emplace_back();
  if (percent(50)) {
    symbols_ = {Dim::symbol("n"), Dim::symbol("m", {1, one_of<int64_t>({19, 40, unbounded})}),
                Dim::symbol("one_or_n")};
    runs_.clear();
    for (const int64_t n : {between(2, 7), between(0, 1), between(8, 35), between(1, 17)})
      runs_.push_back({{{"n", n}, {"m", between(1, 19)}, {"one_or_n", percent(50) ? 1 : n}}});
  }
  sample_.runs.resize(runs_.size());
  for (const Dim symbol : symbols_) input({DType::f32, {symbol}});
}

int64_t Sampler::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine_() % (high - low + 1));
}

Ints Sampler::permutation(int64_t rank) {
  Ints axes = first_axes(rank);
  for (int64_t i = 1; i < rank; ++i) std::swap(axes[i], axes[between(0, i)]);
  return axes;
}

int64_t Sampler::fixed_size(int64_t most) {
  if (percent(12)) return percent(12) ? 0 : 1;
  const int64_t near_a_vector = (4 << between(0, 4)) + between(-1, 1);
  return percent(35) && near_a_vector <= most ? near_a_vector : between(1, most);
}

Dim Sampler::size(int64_t most) {
  return !symbols_.empty() && percent(30) ? symbols_[between(0, 1)] : fixed_size(most);
}

Shape Sampler::shape(int64_t rank) {
  Shape shape;
  const int64_t long_axis = between(0, rank);
  for (int64_t axis = 0; axis < rank; ++axis)
    shape.push_back(size(axis == long_axis ? (rank < 3 && percent(20) ? 1300 : 70) : rank < 3 ? 20 : 6));
  return shape;
}

DType Sampler::dtype() {
  return percent(55) ? DType::f32 : static_cast<DType>(between(0, arithmetic_dtype_count - 1));
}

std::optional<std::pair<Dim, Dim>> Sampler::stretching_symbols() const {
  return symbols_.empty() ? std::nullopt : std::optional(std::pair(symbols_[2], symbols_[0]));
}

void Sampler::require_fit(const TensorType& type) const {
  for (const Environment& run : runs_) {
    const Ints shape = evaluate(type.shape, run.symbols);
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }) || product(shape) > most_elements)
      throw Unfit();
  }
}

Value* Sampler::add(const Op& op, const Values& operands) {
  Inference inference;
  for (const Value* operand : operands) inference.operands.push_back(operand->type());
  try {
    require_fit(op.infer(inference).front());
  } catch (const Error&) {
    throw Unfit();
  }
  for (const Check& check : inference.checks)
    for (const Environment& run : runs_)
      if (!check.holds(run.symbols)) throw Unfit();

  const Node& node = *graph().add(op, operands, fmt::format("node{}", graph().nodes().size()));
  const bool is_noisy =
      rounds(node) || !std::ranges::all_of(operands, [&](const Value* x) { return is_exact(x); });
  Trace& trace = traces_[node.result()];
  for (size_t run = 0; run < runs_.size(); ++run) {
    Evaluation evaluation{{}, {node.result()->type()}, runs_[run]};
    for (const Value* operand : operands) evaluation.operands.push_back(traces_.at(operand).clean[run]);
    trace.clean.push_back(op.evaluate(evaluation).front());
    if (is_noisy) trace.noisy.push_back(evaluate_with_noise(node, run));
  }
  return node.result();
}

Array Sampler::evaluate_with_noise(const Node& node, size_t run) {
  const double error = rounds(node) || node.as<Cast>() ? rounding_error(node.result()->dtype()) : 0;
  Evaluation evaluation{{}, {{DType::f64, node.result()->shape()}}, runs_[run]};
  // Noise on the operands shows cancellation inside the node, which kernels compute in f32 at worst.
  for (const Value* operand : node.operands()) {
    const Trace& trace = traces_.at(operand);
    const Array& given = is_exact(operand) ? trace.clean[run] : trace.noisy[run];
    evaluation.operands.push_back(with_noise(given, std::min(error, rounding_error(DType::f32)), 0));
  }
  const Array result = node.op().evaluate(evaluation).front();
  // Winograd's method errs by a share of the largest result, and gelu by a share of 1.
  const bool is_gelu = node.as<Elementwise>() && node.as<Elementwise>()->fn == Fn::gelu;
  return with_noise(result, error, is_gelu ? 1e-6 : node.as<Conv>() ? 5e-6 * largest_magnitude(result) : 0);
}

Array Sampler::with_noise(const Array& array, double relative, double absolute) {
  if (!is_float(array.dtype())) return array;
  std::vector<double> values = array.values<double>();
  for (double& x : values)
    if (std::isfinite(x)) x += (std::abs(x) * relative + absolute) * (engine_() % 2 == 0 ? 1 : -1);
  return Array::of(DType::f64, array.shape(), values);
}

Array Sampler::random_array(DType dtype, const Ints& shape, double spread) {
  if (is_float(dtype)) {
    // A coarse grid brings ties and zeros.
    const int64_t steps = percent(15) ? 4 : 1 << 30;
    std::vector<double> values(product(shape));
    for (double& x : values) x = spread * between(-steps, steps) / steps;
    return Array::of(dtype, shape, values);
  }
  const bool is_wide = percent(30);
  Ints values(product(shape));
  for (int64_t& x : values)
    x = dtype == DType::boolean ? between(0, 1) : is_wide ? static_cast<int64_t>(engine_()) : between(-4, 9);
  return Array::of(dtype, shape, values);
}

Value* Sampler::add_input(const TensorType& type,
                          const std::function<Array(Ints, const SymbolValues&)>& make) {
  require_fit(type);
  Value* value = graph().add_input(type);
  sample_.module.entries[0].input_names.push_back(fmt::format("x{}", value->index()));
  for (size_t run = 0; run < runs_.size(); ++run) {
    sample_.runs[run].push_back(make(evaluate(type.shape, runs_[run].symbols), runs_[run].symbols));
    traces_[value].clean.push_back(sample_.runs[run].back());
  }
  return value;
}

Value* Sampler::input(const TensorType& type, double spread) {
  return add_input(
      type, [&](const Ints& shape, const SymbolValues&) { return random_array(type.dtype, shape, spread); });
}

Value* Sampler::constant(const TensorType& type, double spread) {
  require_fit(type);
  return add(Constant{random_array(type.dtype, evaluate(type.shape), spread)});
}

Value* Sampler::indices(const Shape& shape, Dim low, Dim end) {
  for (const Environment& run : runs_)
    if (end.evaluate(run.symbols) == 0) throw Unfit();
  return add_input({DType::i64, shape}, [&](const Ints& sizes, const SymbolValues& symbols) {
    const int64_t first = low.evaluate(symbols), last = end.evaluate(symbols) - 1;
    Ints values(product(sizes));
    for (int64_t& index : values) index = between(first, last);
    return Array::of(DType::i64, sizes, values);
  });
}

Value* Sampler::filled(const TensorType& type, double number) {
  Value* scalar = add(Constant{Array::of<double>(type.dtype, Ints(type.rank(), 1), {number})});
  return scalar->type() == type ? scalar : add(Broadcast{type.shape}, {scalar});
}

Value* Sampler::find(const Filter& filter) {
  for (size_t i = kept_.size(); i-- > 0;)
    if (filter(kept_[i]) && percent(75)) return kept_[i];
  return nullptr;
}

Value* Sampler::any(const Filter& filter) {
  if (Value* found = find(filter)) return found;
  for (int attempt = 0; attempt < 100; ++attempt) {
    const TensorType type{dtype(), shape(between(0, 4))};
    const Value candidate(type, nullptr, 0);
    if (!filter(&candidate)) continue;
    return kept_.emplace_back(is_static(type.shape) && percent(5) ? constant(type) : input(type));
  }
  throw Unfit();
}

Value* Sampler::exchange_with_variable(Value* value) {
  const TensorType& type = value->type();
  std::vector<Variable>& variables = sample_.module.variables;
  auto variable = std::ranges::find(variables, type, [](const Variable& v) { return v.initial.type(); });
  if (variable == variables.end()) {
    const Array initial = random_array(type.dtype, evaluate(type.shape), 2);
    variable = variables.insert(variable, {fmt::format("v{}", variables.size()), initial});
    variables_[variable->name].clean.assign(runs_.size(), initial);
  }
  const auto read = [&] {
    Value* held = graph().add(ReadVariable{variable->name, type.dtype, type.shape}, {}, "read")->result();
    traces_[held] = variables_.at(variable->name);
    return held;
  };
  Value* before = read();
  graph().add(WriteVariable{variable->name}, {value}, "write");
  variables_[variable->name] = traces_.at(value);
  return percent(70) ? before : read();
}

void Sampler::keep(Value* value) {
  const Trace& trace = traces_.at(value);
  for (size_t run = 0; run < trace.noisy.size(); ++run) {
    const std::vector<double> values = trace.clean[run].values<double>();
    const double largest = largest_magnitude(trace.clean[run]);
    if (!std::ranges::all_of(values, [](double x) { return std::isfinite(x); }) || largest > 1e12 ||
        (largest > 0 && largest < 1e-4) ||
        relative_error(widened(trace.clean[run]), trace.noisy[run]) > tolerance_for(value->dtype()) / 3)
      throw Unfit();
  }
  kept_.push_back(value);
}

Sample Sampler::finish() && {
  // An abandoned recipe may be the only user of a result.
  graph().set_outputs(kept_);
  remove_dead_code(graph());
  Values outputs;
  for (Value* value : kept_)
    if (value->users().empty() || percent(12)) outputs.push_back(value);
  if (outputs.empty() || percent(20)) outputs.push_back(one_of(kept_));
  for (size_t i = 0; i < outputs.size(); ++i)
    sample_.module.entries[0].output_names.push_back(default_output_name(i));
  graph().set_outputs(outputs);
  return std::move(sample_);
}

}  // namespace kiln::random
