#include <algorithm>
#include <set>

#include "kiln/ir/output_names.h"
#include "kiln/ir/text.h"
#include "kiln/ir/text/field_parser.h"
#include "kiln/support/limits.h"

namespace kiln {
namespace text {
namespace {

using Kind = Token::Kind;

/// A graph that is being read, and the values that are named so far.
struct Scope {
  Entry entry;
  std::unordered_map<std::string, Value*> values;
};

/// `%name` or `%name: type`, to the left of a node.
struct Definition {
  const Token* name;
  std::optional<TensorType> type;
};

class Parser {
 public:
  Parser(std::string_view text, const std::string& file_name)
      : file_name_(file_name), tokens_(text, file_name), fields_(tokens_) {}

  Module parse_module() {
    Module module;
    while (!tokens_.at(Kind::end)) {
      if (tokens_.accept("dim")) {
        tokens_.at(Kind::value) ? fields_.define_size() : parse_symbol();
      } else if (tokens_.accept("metadata")) {
        parse_metadata(module.metadata);
      } else if (tokens_.accept("variable")) {
        module.variables.push_back(parse_variable());
      } else if (tokens_.accept("graph")) {
        module.entries.push_back(parse_entry());
      } else {
        skip_data();
      }
    }
    if (module.entries.empty()) tokens_.fail_expecting("'graph'");
    if (!awaiting_graph_.empty())
      tokens_.fail_at(*awaiting_graph_.begin()->second, "a dim must come before the graphs that use it");
    return module;
  }

 private:
  void parse_symbol() {
    const Token& start = tokens_.peek();
    const std::string name = fields_.name();
    if (!awaiting_graph_.emplace(name, &start).second)
      tokens_.fail_at(start, fmt::format("dim {} is declared twice", start.spelling));
    Bounds bounds;
    if (tokens_.accept("in")) {
      bounds.min = fields_.integer();
      tokens_.expect(":");
      if (tokens_.at(Kind::number) || tokens_.at("-")) bounds.max = fields_.integer();
    }
    tokens_.blaming(start, [&] { fields_.declare(name, bounds); });
  }

  void parse_metadata(Metadata& metadata) {
    const Token& start = tokens_.peek();
    const std::string key = fields_.name();
    tokens_.expect("=");
    if (!metadata.emplace(key, fields_.name()).second)
      tokens_.fail_at(start, fmt::format("metadata {} is given twice", start.spelling));
  }

  Variable parse_variable() {
    Variable variable{fields_.name(), {}};
    tokens_.expect("=");
    fields_.read(&variable.initial);
    if (tokens_.accept("part_of")) fields_.read(&variable.whole.emplace());
    return variable;
  }

  /// FieldParser has already found these lines.
  void skip_data() {
    tokens_.expect(Kind::data, "'dim', 'variable' or 'graph'");
    tokens_.expect("=");
    tokens_.expect(Kind::string, "base64 in quotes");
  }

  Entry parse_entry() {
    awaiting_graph_.clear();
    const std::string name = tokens_.at("(") ? Entry{}.name : fields_.name();
    Entry entry = parse_graph();
    entry.name = name;
    while (tokens_.accept("frozen"))
      entry.frozen_inputs.push_back({fields_.name(), tokens_.accept("=") ? fields_.integer() : 0});
    return entry;
  }

  Entry parse_graph() {
    Scope scope;
    tokens_.list("(", ")", [&] {
      const Token& name = tokens_.expect(Kind::value, "an input such as %x");
      tokens_.expect(":");
      define(scope, name, scope.entry.graph.add_input(fields_.type()));
      scope.entry.input_names.push_back(name.name());
    });
    tokens_.expect("{");
    while (!tokens_.accept("return")) {
      if (tokens_.at("check"))
        parse_check(scope.entry.graph);
      else
        parse_node(scope);
      if (tokens_.line_continues()) tokens_.fail_expecting("the end of the line");
    }
    parse_outputs(scope);
    tokens_.expect("}");
    return std::move(scope.entry);
  }

  void parse_outputs(Scope& scope) {
    if (tokens_.at("}")) return;
    Values outputs;
    do {
      outputs.push_back(parse_use(scope));
      const size_t at_least = outputs.size() + (tokens_.at(",") ? 1 : 0);
      scope.entry.output_names.push_back(
          tokens_.accept("as") ? fields_.name() : default_output_name(outputs.size() - 1, at_least));
    } while (tokens_.accept(","));
    scope.entry.graph.set_outputs(std::move(outputs));
  }

  void parse_check(Graph& graph) {
    const Token& start = tokens_.take();
    Check check{.left = fields_.dim(), .reason = "the sizes must fit the graph"};
    if (tokens_.accept("<="))
      check.relation = Check::Relation::at_most;
    else if (!tokens_.accept("=="))
      tokens_.fail_expecting("'==' or '<='");
    check.right = fields_.dim();
    if (tokens_.at(Kind::string)) check.reason = fields_.name();
    check.source = parse_source(start);
    blaming_line(start, [&] { graph.add_check(check); });
  }

  void parse_node(Scope& scope) {
    const std::vector<Definition> definitions = parse_definitions();
    const Token& name =
        tokens_.expect(Kind::word, definitions.empty() ? "a node or 'return'" : "a primitive");
    const std::optional<Op> primitive = find_primitive(name.spelling);
    if (!primitive) tokens_.fail_at(name, fmt::format("there is no primitive '{}'", name.spelling));
    Values operands;
    if (tokens_.line_continues() && tokens_.at(Kind::value)) {
      do operands.push_back(parse_use(scope));
      while (tokens_.accept(","));
    }
    const Op op = parse_attributes(*primitive);
    const std::string source = parse_source(name);
    if (tokens_.line_continues()) tokens_.fail_expecting("an attribute or the end of the line");

    Values results;
    blaming_line(name, [&] { results = scope.entry.graph.add(op, operands, source)->results(); });
    if (results.size() != definitions.size())
      tokens_.fail_at(
          name, fmt::format("{} gives {} results, not {}", op.name(), results.size(), definitions.size()));
    for (size_t i = 0; i < results.size(); ++i) {
      const auto& [result, type] = definitions[i];
      if (type && *type != results[i]->type())
        tokens_.fail_at(*result,
                        fmt::format("{} is {}, not {}", result->spelling, results[i]->type(), *type));
      define(scope, *result, results[i]);
    }
  }

  std::vector<Definition> parse_definitions() {
    std::vector<Definition> definitions;
    if (!tokens_.at(Kind::value)) return definitions;
    do {
      definitions.push_back({&tokens_.expect(Kind::value, "a result such as %y"), {}});
      if (tokens_.accept(":")) definitions.back().type = fields_.type();
    } while (tokens_.accept(","));
    tokens_.expect("=");
    return definitions;
  }

  Op parse_attributes(Op op) {
    std::set<std::string_view> given;
    while (tokens_.at(Kind::word) && tokens_.peek(1).spelling == "=") {
      const Token& name = tokens_.take();
      tokens_.take();
      if (!given.insert(name.spelling).second)
        tokens_.fail_at(name, fmt::format("{} is given twice", name.spelling));
      tokens_.blaming(name, [&] { op.expect_attribute(name.spelling); });
      op = op.edited([&](const Attribute& attribute) {
        if (attribute.name == name.spelling)
          std::visit([&](auto field) { parse_field(field); }, attribute.field);
      });
    }
    return op;
  }

  template <class Field>
  void parse_field(Field field) {
    fields_.read(field);
  }

  void parse_field(Body* body) {
    if (++depth_ > deepest_body)
      tokens_.fail_at(tokens_.peek(), fmt::format("bodies are nested more than {} deep", deepest_body));
    tokens_.expect("graph");
    *body = std::make_shared<Graph>(parse_graph().graph);
    --depth_;
  }

  std::string parse_source(const Token& start) {
    return tokens_.accept("from") ? fields_.name() : implied_source(start);
  }

  std::string implied_source(const Token& start) const {
    return file_name_.empty() ? "" : fmt::format("{}:{}", file_name_, start.line);
  }

  /// A graph's errors start with the source, which need not be said twice.
  template <class Action>
  void blaming_line(const Token& start, const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      const std::string_view message = error.what();
      const std::string repeated = implied_source(start) + ": ";
      tokens_.fail_at(start, message.substr(message.starts_with(repeated) ? repeated.size() : 0));
    }
  }

  Value* parse_use(const Scope& scope) {
    const Token& name = tokens_.expect(Kind::value, "a value such as %x");
    const auto found = scope.values.find(name.name());
    if (found == scope.values.end()) tokens_.fail_at(name, fmt::format("{} is not defined", name.spelling));
    return found->second;
  }

  void define(Scope& scope, const Token& name, Value* value) const {
    if (!scope.values.emplace(name.name(), value).second)
      tokens_.fail_at(name, fmt::format("{} is defined twice", name.spelling));
  }

  std::string file_name_;
  Tokens tokens_;
  FieldParser fields_;
  std::map<std::string, const Token*> awaiting_graph_;  // the dims declared since the last one
  int depth_ = 0;
};

}  // namespace
}  // namespace text

Module parse_module(std::string_view text, const std::string& file_name) {
  Module module = text::Parser(text, file_name).parse_module();
  try {
    verify(module);
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(file_name)) throw;
    fail("{}: {}", file_name, error.what());
  }
  return module;
}

}  // namespace kiln
