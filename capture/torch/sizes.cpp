#include "kiln/capture/torch/sizes.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>
#include <ranges>
#include <utility>

#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/support/parse_number.h"

namespace kiln::torch {
namespace {

using Kind = Expression::Kind;

constexpr std::string_view stride_mark = "for_strides";

bool is_any_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

double parse_real(const std::string& text) {
  double real = NAN;
  std::from_chars(text.data(), text.data() + text.size(), real);
  return real;
}

/// A formula spells a symbol `Symbol('s0')`, and a guard `s0`.
const std::string* symbol_of(const Expression& expression) {
  if (expression.text == "Symbol" && expression.operands.size() == 1) return &expression.operands[0].text;
  return expression.kind == Kind::name ? &expression.text : nullptr;
}

Dim modulo(Dim a, Dim b) { return a - floor_div(a, b) * b; }

using Keys = std::vector<std::string>;

/// `images` and `0`, for `L['images'][0]`.
Keys keys_of(const Expression& path) {
  if (path.kind != Kind::call || path.text != "Item") return {};
  return joined(keys_of(path.operands.front()), {path.operands.back().text});
}

std::string graph_name(const Keys& keys) {
  std::string name;
  for (const std::string& key : keys) name += (name.empty() ? "" : "_") + key;
  for (char& c : name) c = std::isalnum(static_cast<unsigned char>(c)) ? std::tolower(c) : '_';
  return name;
}

/// The input that a guard means. The graph's own names would not do: they are in lower case, and numbered
/// where they clash.
std::string input_at(const Keys& keys, const Program& program) {
  const auto& inputs = program.input_paths;
  // The archive lists each of `*args` as args_0 and so on, and each of `**kwargs` by its key alone.
  std::vector<Keys> spellings{keys};
  if (keys.size() > 1) spellings = {keys, joined({keys[0] + '_' + keys[1]}, part(keys, 2)), part(keys, 1)};
  for (const Keys& spelling : spellings) {
    std::vector<std::string> found;
    for (const auto& [name, path] : inputs)
      if (std::ranges::equal(path, spelling, [](const auto& known, const std::string& key) {
            return !known || known == key;
          }))
        found.push_back(name);
    // Where keys are missing, the name has to tell.
    if (found.size() > 1)
      std::erase_if(found, [&](const std::string& name) { return name != graph_name(spelling); });
    if (found.size() == 1) return found[0];
  }
  // A strict export counts the inputs instead.
  for (size_t i = 0; i < inputs.size(); ++i)
    if (keys == Keys{"flat_args", std::to_string(i)}) return inputs[i].first;
  fail("it names no input");
}

}  // namespace

std::string axis_name(const std::string& input, size_t axis) { return fmt::format("{}_dim{}", input, axis); }

Sizes::Sizes(const Program& program, const std::vector<std::string>& inputs, const Choose& choose)
    : program_(program) {
  for (const std::string& input : inputs)
    input_shapes_[input].resize(program.graph.tensors.at(input).sizes.size());
  // An axis such as 2*n + 1 stands for n only if no axis is n itself.
  for (const bool lone_symbols : {true, false})
    for (const std::string& input : inputs)
      for (size_t axis = 0; const Argument& size : program.graph.tensors.at(input).sizes) {
        const auto* formula = size.as<Formula>();
        if (lone_symbols == (formula && formula->text.starts_with("Symbol(")))
          input_shapes_[input][axis] =
              formula ? bind_axis(axis_name(input, axis), *formula, choose) : dim(size);
        ++axis;
      }
}

void Sizes::record_checks() const {
  for (const Check& check : checks_) Recording::current().graph().add_check(check);
  for (const std::string& guard : program_.guards)
    if (!guard.starts_with(stride_mark)) Recording::current().graph().add_check(check_of(guard));
}

void Sizes::record_stride_checks() {
  if (std::exchange(has_stride_checks_, true)) return;
  for (const std::string& guard : program_.guards)
    if (guard.starts_with(stride_mark))
      Recording::current().graph().add_check(check_of(guard.substr(stride_mark.size())));
}

Dim Sizes::bind_axis(const std::string& name, const Formula& size, const Choose& choose) {
  const Expression expression = parse_expression(size.text);
  const std::optional<std::string> symbol = find_unbound_symbol(expression);
  if (!symbol) return dim(expression);
  const auto size_at = [&](Dim value) {
    symbols_[*symbol] = value;
    return dim(expression);
  };
  const Dim probe = Dim::symbol(*symbol, range_of(*symbol));
  const Dim offset = size_at(0), step = size_at(1) - offset;
  if (size_at(probe) != probe * step + offset || !provably_at_most(1, step))
    fail("dimension {} cannot be told from the inputs: it is {}", name, size_at(probe));
  const Dim axis = choose(name, size_at(probe).bounds());
  checks_.push_back({axis, Check::Relation::equal, size_at(floor_div(axis - offset, step)),
                     "the size must have the form that the model was exported for", name});
  return axis;
}

Bounds Sizes::range_of(const std::string& symbol) const {
  Bounds range = program_.ranges.contains(symbol) ? program_.ranges.at(symbol) : Bounds{};
  // Tracing pretends that sizes are at least 2, and PyTorch does not hold its callers to that.
  if (range.min == 2 && range.max > 2) range.min = 1;
  return range;
}

std::vector<Dim> Sizes::assumed_plural() const {
  std::vector<Dim> sizes;
  for (const auto& [symbol, range] : program_.ranges)
    if (range.min == 2 && symbols_.contains(symbol)) sizes.push_back(symbols_.at(symbol));
  return sizes;
}

std::optional<std::string> Sizes::find_unbound_symbol(const Expression& expression) const {
  if (expression.text == "Symbol" && expression.operands.size() == 1 &&
      !symbols_.contains(expression.operands[0].text))
    return expression.operands[0].text;
  for (const Expression& operand : expression.operands)
    if (auto symbol = find_unbound_symbol(operand)) return symbol;
  return std::nullopt;
}

Check Sizes::check_of(const std::string& guard) const {
  try {
    const std::optional<Dim> holds = margin(parse_expression(guard));
    if (!holds) fail("it is not a condition");
    return {0, Check::Relation::at_most, *holds, "the model was traced where " + guard, "torch.export"};
  } catch (const Error& error) {
    fail("the export's guard {} is not supported: {}", guard, error.what());
  }
}

void Sizes::learn(const Argument& stated, Dim actual) {
  const auto* formula = stated.as<Formula>();
  if (!formula || formulas_.contains(formula->text)) return;
  const Expression expression = parse_expression(formula->text);
  // A truth is stated as its symbol's equality with 1.
  if (expression.text != "Symbol" && formula->kind != Formula::Kind::boolean) return;
  if (const auto symbol = find_unbound_symbol(expression)) symbols_[*symbol] = actual;
}

Dim Sizes::dim(const Argument& number) const {
  if (const auto* integer = number.as<int64_t>()) return *integer;
  if (const auto* truth = number.as<bool>()) return *truth;
  const auto* formula = number.as<Formula>();
  if (!formula) fail("expected an integer");
  if (const auto known = formulas_.find(formula->text); known != formulas_.end()) return known->second;
  try {
    return formulas_[formula->text] = dim(parse_expression(formula->text));
  } catch (const Error& error) {
    fail("the size {} is not supported: {}", formula->text, error.what());
  }
}

Dim Sizes::dim(const Expression& expression) const {
  const std::optional<Ratio> value = evaluate(expression);
  if (!value || value->denominator != 1) fail("it may not be a whole number");
  return value->numerator;
}

Real Sizes::real(const Expression& expression) const {
  const auto& [kind, function, operands] = expression;
  if (kind == Kind::number || kind == Kind::string) return Real::of(parse_real(function));
  if (const std::string* symbol = symbol_of(expression); symbol && reals_.contains(*symbol))
    return {reals_.at(*symbol)};
  if (!is_real_function(function, operands.size())) return Real::of(dim(expression));
  std::vector<Real> values;
  values.reserve(operands.size());
  for (const Expression& operand : operands) values.push_back(real(operand));
  return apply_real_function(function, values);
}

Shape Sizes::shape(const Argument::List& numbers) const {
  Shape dims;
  for (const Argument& number : numbers) dims.push_back(dim(number));
  return dims;
}

IndexMap Sizes::layout(const TensorMeta& meta) const {
  IndexMap map{shape(meta.sizes), shape(meta.strides), dim(meta.offset)};
  for (size_t axis = 0; axis < map.shape.size(); ++axis)
    if (map.shape[axis] == 1) map.strides[axis] = 0;
  return map;
}

std::optional<Sizes::Ratio> Sizes::evaluate(const Expression& expression) const {
  const std::string& text = expression.text;
  if (expression.kind == Kind::number || expression.kind == Kind::string) {
    if (const auto integer = parse_number<int64_t>(text)) return Ratio{*integer};
    const double real = parse_real(text);
    for (int64_t scale = 1; scale <= 1 << 20 && std::abs(real) < 0x1p32; scale *= 2)
      if (real * scale == std::trunc(real * scale)) return Ratio{static_cast<int64_t>(real * scale), scale};
    return std::nullopt;
  }
  if (const auto holds = margin(expression)) return Ratio{min(max(*holds + 1, 0), 1)};
  if (const std::string* symbol = symbol_of(expression)) {
    if (reals_.contains(*symbol)) return std::nullopt;
    if (!symbols_.contains(*symbol)) fail("it depends on the values in a tensor");
    return Ratio{symbols_.at(*symbol)};
  }
  if (text == "Piecewise") {
    Dim chosen = 0;
    for (const Expression& piece : expression.operands | std::views::reverse) {
      if (piece.operands.size() != 2) fail("a piece needs a value and a condition");
      chosen += (dim(piece.operands[0]) - chosen) * dim(piece.operands[1]);
    }
    return Ratio{chosen};
  }
  if (const auto property = input_size(expression)) return Ratio{*property};
  std::vector<Ratio> operands;
  for (const Expression& operand : expression.operands)
    if (const auto exact = evaluate(operand)) operands.push_back(*exact);
  if (operands.size() == expression.operands.size())
    if (const auto exact = evaluate_call(text, operands)) return exact;
  if (is_rounding(text) && expression.operands.size() == 1) return Ratio{rounded_late(expression)};
  if (!is_real_function(text, expression.operands.size())) fail("{} has no integer form", text);
  return std::nullopt;
}

std::optional<Sizes::Ratio> Sizes::evaluate_call(const std::string& function,
                                                 const std::vector<Ratio>& operands) {
  if (function == "ModularIndexing" && operands.size() == 3)
    return Ratio{modulo(floor_div(operands[0].numerator, operands[1].numerator), operands[2].numerator)};
  if (operands.size() > 2) {
    const std::optional<Ratio> first = evaluate_call(function, part(operands, 0, 2));
    return first ? evaluate_call(function, joined({*first}, part(operands, 2))) : std::nullopt;
  }
  if (operands.size() == 1) {
    const auto [a, b] = operands[0];
    if (is_any_of(function, {"Integer", "Float", "ToFloat", "Identity", "float", "sym_float"}))
      return Ratio{a, b};
    if (is_any_of(function, {"Abs", "abs"})) return Ratio{max(a, -a), b};
    if (is_any_of(function, {"FloorToInt", "floor"})) return Ratio{floor_div(a, b)};
    if (is_any_of(function, {"CeilToInt", "ceiling", "ceil"})) return Ratio{ceil_div(a, b)};
    if (is_any_of(function, {"TruncToInt", "TruncToFloat", "trunc", "int"}))
      return Ratio{floor_div(max(a, 0), b) - floor_div(max(-a, 0), b)};
    // A tie goes up only from an odd number.
    if (is_any_of(function, {"RoundToInt", "round"}))
      return Ratio{floor_div(2 * a + b - 1 + modulo(floor_div(a, b), 2), 2 * b)};
  }
  if (operands.size() == 2) {
    const auto is_exact = [](const Ratio& value) {
      return value.denominator.is_constant() && std::has_single_bit<uint64_t>(value.denominator.constant());
    };
    if (!std::ranges::all_of(operands, is_exact)) return std::nullopt;
    const Dim common = max(operands[0].denominator, operands[1].denominator);
    const Dim a = operands[0].numerator * floor_div(common, operands[0].denominator);
    const Dim b = operands[1].numerator * floor_div(common, operands[1].denominator);
    if (function == "Add") return Ratio{a + b, common};
    if (function == "Sub") return Ratio{a - b, common};
    if (function == "Mul") return Ratio{a * b, common * common};
    if (is_any_of(function, {"FloorDiv", "CleanDiv"})) return Ratio{floor_div(a, b)};
    if (is_any_of(function, {"Mod", "PythonMod"})) return Ratio{modulo(a, b), common};
    if (is_any_of(function, {"Min", "min", "sym_min"})) return Ratio{min(a, b), common};
    if (is_any_of(function, {"Max", "max", "sym_max"})) return Ratio{max(a, b), common};
    if (is_any_of(function, {"Rational", "IntTrueDiv", "FloatTrueDiv"}) && provably_at_most(0, b))
      return Ratio{a, b};
    if (is_any_of(function, {"Pow", "PowByNatural"}) && common == 1 && b.is_constant() && b.constant() >= 0 &&
        b.constant() < 64)
      return Ratio{product(Shape(b.constant(), a))};
  }
  return std::nullopt;
}

Dim Sizes::rounded_late(const Expression& rounding) const {
  for (const auto& [known, size] : late_sizes_)
    if (known == rounding) return size;
  const Dim size = round_real(rounding.text, real(rounding.operands[0]));
  return late_sizes_.emplace_back(rounding, size).second;
}

Dim Sizes::excess(const Expression& left, const Expression& right) const {
  const std::optional<Ratio> a = evaluate(left), b = evaluate(right);
  if (const auto exact = a && b ? evaluate_call("Sub", {*a, *b}) : std::nullopt) return exact->numerator;
  return round_real("int", {ops::sign(real(left).value - real(right).value), -1, 1});
}

std::optional<Dim> Sizes::margin(const Expression& expression) const {
  const std::string& function = expression.text;
  if (is_any_of(function, {"True", "true"})) return 0;
  if (is_any_of(function, {"False", "false"})) return -1;
  if (is_any_of(function, {"And", "Or", "Not"})) {
    std::optional<Dim> total;
    for (const Expression& operand : expression.operands) {
      const std::optional<Dim> next = margin(operand);
      if (!next) fail("{} applies to something that is not a condition", function);
      total = !total ? *next : function == "And" ? min(*total, *next) : max(*total, *next);
    }
    return function == "Not" && total ? -1 - *total : total;
  }
  if (!is_any_of(function, {"Equality", "Unequality", "LessThan", "GreaterThan", "StrictLessThan",
                            "StrictGreaterThan"}) ||
      expression.operands.size() != 2)
    return std::nullopt;
  const Dim more = excess(expression.operands[0], expression.operands[1]);
  if (function == "Equality") return min(more, -more);
  if (function == "Unequality") return max(more, -more) - 1;
  return (function.ends_with("LessThan") ? -more : more) - (function.starts_with("Strict") ? 1 : 0);
}

/// `L['x'].size()[1]`.
std::optional<Dim> Sizes::input_size(const Expression& expression) const {
  if (expression.text != "Item" || expression.operands.size() != 2) return std::nullopt;
  const Expression& method = expression.operands[0];
  if (method.text != "size" || method.operands.size() != 1) return std::nullopt;
  const std::string name = input_at(keys_of(method.operands[0]), program_);
  if (!input_shapes_.contains(name)) fail("there is no input {}", name);
  const Shape& shape = input_shapes_.at(name);
  const uint64_t axis = dim(expression.operands[1]).constant();
  if (axis >= shape.size()) fail("{} has no axis {}", name, axis);
  return shape[axis];
}

}  // namespace kiln::torch
