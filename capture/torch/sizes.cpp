#include "kiln/capture/torch/sizes.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>
#include <ranges>

namespace kiln::torch {
namespace {

using Kind = Expression::Kind;

bool is_any_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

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
  for (const std::string& guard : program.guards) add_guard(guard);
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

void Sizes::add_guard(const std::string& guard) {
  try {
    const std::optional<Dim> holds = margin(parse_expression(guard));
    if (!holds) fail("it is not a condition");
    checks_.push_back(
        {0, Check::Relation::at_most, *holds, "the model was traced where " + guard, "torch.export"});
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
  const Ratio value = evaluate(expression);
  if (value.denominator != 1) fail("it may not be a whole number");
  return value.numerator;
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

Sizes::Ratio Sizes::evaluate(const Expression& expression) const {
  const std::string& text = expression.text;
  if (expression.kind == Kind::number || expression.kind == Kind::string) {
    int64_t integer = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, integer) == std::from_chars_result{end, {}}) return {integer};
    double real = NAN;
    std::from_chars(text.data(), end, real);
    for (int64_t scale = 1; scale <= 1 << 20 && std::abs(real) < 0x1p32; scale *= 2)
      if (real * scale == std::trunc(real * scale)) return {static_cast<int64_t>(real * scale), scale};
    fail("arithmetic with {} is not exact", text);
  }
  if (text == "Symbol" && expression.operands.size() == 1) {
    if (!symbols_.contains(expression.operands[0].text)) fail("it depends on the values in a tensor");
    return {symbols_.at(expression.operands[0].text)};
  }
  if (text == "Piecewise") {
    Dim chosen = 0;
    for (const Expression& piece : expression.operands | std::views::reverse) {
      if (piece.operands.size() != 2) fail("a piece needs a value and a condition");
      chosen += (dim(piece.operands[0]) - chosen) * dim(piece.operands[1]);
    }
    return {chosen};
  }
  if (const auto property = input_size(expression)) return {*property};
  if (const auto holds = margin(expression)) return {min(max(*holds + 1, 0), 1)};
  std::vector<Ratio> operands;
  operands.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) operands.push_back(evaluate(operand));
  return evaluate_call(text, operands);
}

Sizes::Ratio Sizes::evaluate_call(const std::string& function, const std::vector<Ratio>& operands) const {
  if (operands.size() > 2)
    return evaluate_call(function,
                         joined({evaluate_call(function, part(operands, 0, 2))}, part(operands, 2)));
  if (operands.size() == 1) {
    const auto [a, b] = operands[0];
    if (is_any_of(function, {"Integer", "Float", "ToFloat", "Identity", "float", "sym_float"})) return {a, b};
    if (is_any_of(function, {"Abs", "abs"})) return {max(a, -a), b};
    if (is_any_of(function, {"FloorToInt", "floor"})) return {floor_div(a, b)};
    if (is_any_of(function, {"CeilToInt", "ceiling", "ceil"})) return {ceil_div(a, b)};
    if (is_any_of(function, {"TruncToInt", "trunc", "int"}))
      return {floor_div(max(a, 0), b) - floor_div(max(-a, 0), b)};
  }
  if (operands.size() == 2) {
    const auto is_exact = [](const Ratio& value) {
      return value.denominator.is_constant() && std::has_single_bit<uint64_t>(value.denominator.constant());
    };
    if (!std::ranges::all_of(operands, is_exact)) fail("{} of a quotient is not exact", function);
    const Dim common = max(operands[0].denominator, operands[1].denominator);
    const Dim a = operands[0].numerator * floor_div(common, operands[0].denominator);
    const Dim b = operands[1].numerator * floor_div(common, operands[1].denominator);
    if (function == "Add") return {a + b, common};
    if (function == "Sub") return {a - b, common};
    if (function == "Mul") return {a * b, common * common};
    if (is_any_of(function, {"FloorDiv", "CleanDiv"})) return {floor_div(a, b)};
    if (is_any_of(function, {"Mod", "PythonMod"})) return {a - floor_div(a, b) * b, common};
    if (is_any_of(function, {"Min", "min", "sym_min"})) return {min(a, b), common};
    if (is_any_of(function, {"Max", "max", "sym_max"})) return {max(a, b), common};
    if (is_any_of(function, {"Rational", "IntTrueDiv", "FloatTrueDiv"}) && provably_at_most(0, b))
      return {a, b};
    if (is_any_of(function, {"Pow", "PowByNatural"}) && common == 1 && b.is_constant() && b.constant() >= 0 &&
        b.constant() < 64)
      return {product(Shape(b.constant(), a))};
  }
  fail("{} has no integer form", function);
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
  const Dim excess =
      evaluate_call("Sub", {evaluate(expression.operands[0]), evaluate(expression.operands[1])}).numerator;
  if (function == "Equality") return min(excess, -excess);
  if (function == "Unequality") return max(excess, -excess) - 1;
  return (function.ends_with("LessThan") ? -excess : excess) - (function.starts_with("Strict") ? 1 : 0);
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
