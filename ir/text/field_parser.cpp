#include "kiln/ir/text/field_parser.h"

#include <algorithm>
#include <array>

#include "kiln/ir/text/elements.h"

namespace kiln::text {
namespace {

using Kind = Token::Kind;

constexpr int deepest_expression = 256;

struct Function {
  std::string_view name;
  DimOp op;
};
constexpr std::array<Function, 4> functions{{{"floordiv", DimOp::floor_divide},
                                             {"min", DimOp::min},
                                             {"max", DimOp::max},
                                             {"stretch", DimOp::stretch}}};

}  // namespace

FieldParser::FieldParser(Tokens& tokens) : tokens_(tokens) {
  // The data section comes last, but graphs are built as they are read.
  const std::vector<Token>& all = tokens.all();
  for (size_t i = 0; i + 2 < all.size(); ++i) {
    if (all[i].kind != Kind::data || all[i + 1].spelling != "=" || all[i + 2].kind != Kind::string) continue;
    if (!data_.emplace(all[i].name(), Data{&all[i + 2], {}}).second)
      tokens.fail_at(all[i], fmt::format("{} is defined twice", all[i].spelling));
  }
}

void FieldParser::declare(const std::string& symbol, Bounds bounds) {
  symbols_[symbol] = Dim::symbol(symbol, bounds);
}

void FieldParser::define_size() {
  const Token& name = tokens_.take();
  tokens_.expect("=");
  if (!named_sizes_.emplace(name.name(), dim()).second)
    tokens_.fail_at(name, fmt::format("{} is defined twice", name.spelling));
}

std::string FieldParser::name() {
  return (tokens_.at(Kind::string) ? tokens_.take() : tokens_.expect(Kind::word, "a name")).name();
}

/// A number, or a word such as `inf`, with any minus sign.
std::string FieldParser::signed_spelling(std::string_view what) {
  const std::string sign = tokens_.accept("-") ? "-" : "";
  return sign + (tokens_.at(Kind::word) ? tokens_.take() : tokens_.expect(Kind::number, what)).name();
}

int64_t FieldParser::integer() {
  const Token& start = tokens_.peek();
  const std::string spelling = signed_spelling("an integer");
  return tokens_.blaming(start, [&] { return read_integer(spelling); });
}

Dim FieldParser::dim(int depth) {
  Dim sum = term(depth);
  // A minus stays for the term to read, because the lowest integer has no positive twin.
  while (tokens_.accept("+") || tokens_.at("-")) {
    const Token& start = tokens_.peek();
    const Dim next = term(depth);
    tokens_.blaming(start, [&] { sum += next; });
  }
  return sum;
}

Dim FieldParser::term(int depth) {
  Dim product = factor(depth);
  while (tokens_.accept("*")) {
    const Token& start = tokens_.peek();
    const Dim next = factor(depth);
    tokens_.blaming(start, [&] { product *= next; });
  }
  return product;
}

Dim FieldParser::factor(int depth) {
  const Token& start = tokens_.peek();
  if (depth > deepest_expression) tokens_.fail_at(start, "the expression is nested too deeply");
  if (tokens_.peek(tokens_.at("-") ? 1 : 0).kind == Kind::number) return integer();
  if (tokens_.accept("-")) {
    const Dim operand = factor(depth + 1);
    return tokens_.blaming(start, [&] { return -operand; });
  }
  if (tokens_.accept("(")) {
    const Dim inner = dim(depth + 1);
    tokens_.expect(")");
    return inner;
  }
  if (tokens_.at(Kind::word) && tokens_.peek(1).spelling == "(") return call(depth);
  if (tokens_.at(Kind::value)) {
    const auto found = named_sizes_.find(tokens_.take().name());
    if (found == named_sizes_.end())
      tokens_.fail_at(start, fmt::format("no dim line defines {}", start.spelling));
    return found->second;
  }
  if (!tokens_.at(Kind::word) && !tokens_.at(Kind::string)) tokens_.fail_expecting("a size");
  const std::string symbol = name();
  return symbols_.contains(symbol) ? symbols_.at(symbol) : Dim::symbol(symbol);
}

Dim FieldParser::call(int depth) {
  const auto* function = std::ranges::find(functions, tokens_.peek().spelling, &Function::name);
  if (function == functions.end()) tokens_.fail_expecting("floordiv, min, max or stretch");
  const Token& start = tokens_.take();
  tokens_.expect("(");
  const Dim left = dim(depth + 1);
  tokens_.expect(",");
  const Dim right = dim(depth + 1);
  tokens_.expect(")");
  return tokens_.blaming(start, [&] { return apply(function->op, left, right); });
}

TensorType FieldParser::type() {
  TensorType type;
  read(&type.dtype);
  read(&type.shape);
  return type;
}

void FieldParser::read(bool* flag) {
  *flag = tokens_.accept("true");
  if (!*flag && !tokens_.accept("false")) tokens_.fail_expecting("true or false");
}

void FieldParser::read(double* real) {
  const Token& start = tokens_.peek();
  const std::string spelling = signed_spelling("a number");
  *real = tokens_.blaming(start, [&] { return read_double(spelling); });
}

void FieldParser::read(DType* dtype) {
  const std::optional<DType> parsed = parse_dtype(tokens_.peek().spelling);
  if (!parsed) tokens_.fail_expecting("an element type such as f32");
  tokens_.take();
  *dtype = *parsed;
}

void FieldParser::read(Ints* integers) {
  integers->clear();
  tokens_.list("[", "]", [&] { integers->push_back(integer()); });
}

void FieldParser::read(Shape* shape) {
  shape->clear();
  tokens_.list("[", "]", [&] { shape->push_back(dim()); });
}

void FieldParser::read(Types* types) {
  types->clear();
  tokens_.list("[", "]", [&] { types->push_back(type()); });
}

void FieldParser::read(std::vector<Effect>* effects) {
  effects->clear();
  tokens_.list("[", "]", [&] { effects->push_back(effect()); });
}

Effect FieldParser::effect() {
  Effect effect;
  read(Choice(&effect.kind, Effect::kind_names));
  read(Choice(&effect.resource.kind, Resource::kind_names));
  if (tokens_.at(Kind::string)) effect.resource.name = name();
  effect.whole_region = tokens_.accept("whole");
  if (tokens_.accept("stage")) effect.stage = static_cast<int>(integer());
  if (tokens_.accept("of")) {
    read(Choice(&effect.target, Effect::target_names));
    effect.target_index = static_cast<int>(integer());
  }
  return effect;
}

void FieldParser::read(Choice choice) {
  std::string options;
  for (size_t i = 0; i < choice.names.size(); ++i) {
    if (tokens_.accept(choice.names[i])) {
      *choice.value = i;
      return;
    }
    options += fmt::format("{}{}",
                           i == 0                         ? ""
                           : i + 1 == choice.names.size() ? " or "
                                                          : ", ",
                           choice.names[i]);
  }
  tokens_.fail_expecting(options);
}

void FieldParser::read(Literal* literal) {
  const Token& start = tokens_.peek();
  const TensorType declared = type();
  if (!is_static(declared.shape))
    tokens_.fail_at(start, fmt::format("a constant needs a fixed shape, not {}", declared));
  if (tokens_.at("..."))
    tokens_.fail_at(tokens_.peek(),
                    "this text was printed without its large constants, so it cannot be read");
  *literal = tokens_.at(Kind::data) ? data_reference(declared) : listed_elements(declared);
}

Array FieldParser::listed_elements(const TensorType& type) {
  const Token& start = tokens_.peek();
  std::vector<std::pair<const Token*, std::string>> elements;
  tokens_.list("[", "]", [&] {
    const Token* token = &tokens_.peek();
    elements.emplace_back(token, signed_spelling("a number"));
  });
  Array array = tokens_.blaming(start, [&] {
    if (type.elements() != elements.size())
      fail("{} needs {} values, got {}", type, type.elements(), elements.size());
    return Array(type.dtype, evaluate(type.shape));
  });
  for (size_t i = 0; i < elements.size(); ++i)
    tokens_.blaming(*elements[i].first, [&] { read_element(elements[i].second, array, i); });
  return array;
}

Literal FieldParser::data_reference(const TensorType& type) {
  const Token& reference = tokens_.take();
  const auto found = data_.find(reference.name());
  if (found == data_.end()) tokens_.fail_at(reference, fmt::format("{} is not defined", reference.spelling));
  Data& data = found->second;
  if (!data.decoded || data.decoded->type() != type)
    tokens_.blaming(*data.base64, [&] {
      data.decoded = read_base64(data.base64->name(), type.dtype, evaluate(type.shape));
    });
  return *data.decoded;
}

}  // namespace kiln::text
