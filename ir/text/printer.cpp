#include <algorithm>
#include <set>
#include <utility>

#include "kiln/ir/output_names.h"
#include "kiln/ir/shape/dim_text.h"
#include "kiln/ir/shape/dim_walk.h"
#include "kiln/ir/text.h"
#include "kiln/ir/text/elements.h"
#include "kiln/ir/text/quoting.h"

namespace kiln {
namespace text {
namespace {

bool is_blank(const Attribute& attribute) {
  if (bool* const* flag = std::get_if<bool*>(&attribute.field)) return !**flag;
  std::string* const* text = std::get_if<std::string*>(&attribute.field);
  return text && (*text)->empty();
}

/// A flag that is off and a name that is empty, unless their defaults are otherwise.
bool goes_without_saying(const Op& op, const Attribute& attribute) {
  const std::optional<Op> blank = is_blank(attribute) ? find_primitive(op.name()) : std::nullopt;
  if (!blank) return false;
  const Attributes defaults = blank->attributes();
  return is_blank(*std::ranges::find(defaults, attribute.name, &Attribute::name));
}

constexpr int64_t most_inline_elements = 64;

/// The names of one graph's values.
class Names {
 public:
  Names(const Values& inputs, const std::vector<std::string>& given) : taken_(given.begin(), given.end()) {
    for (size_t i = 0; i < inputs.size(); ++i)
      names_[inputs[i]] = i < given.size() ? quote_unless_identifier(given[i]) : fmt::format("in{}", i);
  }

  void define(const Value* result) {
    while (taken_.contains(std::to_string(next_number_))) ++next_number_;
    names_[result] = std::to_string(next_number_++);
  }

  /// A broken graph prints too, since that is when its text is most wanted.
  std::string of(const Value* value) const { return '%' + (names_.contains(value) ? names_.at(value) : "?"); }

 private:
  std::set<std::string> taken_;
  std::unordered_map<const Value*, std::string> names_;
  int64_t next_number_ = 0;
};

/// Writes sizes, with a name for each long part.
class SizeNames {
 public:
  std::string of(Dim dim) {
    for_each_atom(
        dim, [&](const Atom* atom) { return !is_long(*atom) || numbers_.contains(atom); },
        [&](const Atom* atom) {
          numbers_.emplace(atom, numbers_.size());
          definitions_ += fmt::format("dim {} = {}\n", name_of_(*atom), spell(*atom, name_of_));
        });
    return spell(dim, name_of_);
  }

  std::string of(const Shape& shape) {
    std::string text;
    for (const Dim size : shape) text += (text.empty() ? "" : ",") + of(size);
    return '[' + text + ']';
  }

  std::string of(const TensorType& type) { return fmt::format("{}{}", type.dtype, of(type.shape)); }

  /// The lines that define the names that have been new since the last call.
  std::string take_definitions() { return std::exchange(definitions_, {}); }

 private:
  std::unordered_map<const Atom*, size_t> numbers_;
  std::string definitions_;
  const AtomNames name_of_ = [this](const Atom& atom) {
    return atom.symbol ? quote_unless_identifier(*atom.symbol) : fmt::format("%size{}", numbers_.at(&atom));
  };
};

class Printer {
 public:
  explicit Printer(TextOptions options) : options_(options) {}

  void print_variable(const Variable& variable) {
    text_ += fmt::format("variable {} = ", quote_unless_identifier(variable.name));
    print_field(&variable.initial);
    if (variable.whole) {
      text_ += " part_of ";
      print_field(&*variable.whole);
    }
    text_ += '\n';
  }

  void print_top_level(const Graph& graph, const Entry* entry) {
    if (!text_.empty()) text_ += '\n';
    declare_symbols(graph);
    const size_t start = text_.size();
    print_graph(graph, entry);
    text_.insert(start, sizes_.take_definitions());
    text_ += '\n';
    if (!entry) return;
    for (const auto& [name, fingerprint] : entry->frozen_inputs)
      text_ += fmt::format("frozen {}{}\n", quote_unless_identifier(name),
                           fingerprint == 0 ? "" : fmt::format(" = {}", fingerprint));
  }

  void print_metadata(const Metadata& metadata) {
    if (!metadata.empty()) text_ += '\n';
    for (const auto& [key, value] : metadata)
      text_ += fmt::format("metadata {} = {}\n", quote_unless_identifier(key), quote(value));
  }

  std::string finish() && {
    if (!data_.empty()) text_ += '\n';
    for (size_t number = 0; number < data_.size(); ++number) {
      text_ += fmt::format("@{} = \"", number);
      append_base64(data_[number].array().bytes(), text_);
      text_ += "\"\n";
    }
    return std::move(text_);
  }

 private:
  void declare_symbols(const Graph& graph) {
    for (const Dim symbol : all_symbols(graph)) {
      const Bounds bounds = symbol.bounds();
      if (std::exchange(declared_[*symbol.symbol_name()], bounds) == bounds) continue;
      text_ += fmt::format("dim {} in {}:{}\n", symbol, bounds.min,
                           bounds.max == unbounded ? "" : std::to_string(bounds.max));
    }
  }

  void print_graph(const Graph& graph, const Entry* entry) {
    Names names(graph.inputs(), entry ? entry->input_names : std::vector<std::string>{});
    text_ += entry ? fmt::format("graph {}(", quote_unless_identifier(entry->name)) : "graph(";
    print_definitions(graph.inputs(), names);
    text_ += ") {";
    ++depth_;
    for (const Check& check : graph.checks()) {
      start_line();
      text_ +=
          "check " + sizes_.of(check.left) + (check.relation == Check::Relation::equal ? " == " : " <= ");
      text_ += sizes_.of(check.right) + ' ' + quote(check.reason);
      print_source(check.source);
    }
    for (const Node* node : graph.nodes()) print_node(*node, names);
    start_line();
    text_ += "return";
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      text_ += (i == 0 ? " " : ", ") + names.of(graph.outputs()[i]);
      if (entry && i < entry->output_names.size() &&
          entry->output_names[i] != default_output_name(i, graph.outputs().size()))
        text_ += " as " + quote_unless_identifier(entry->output_names[i]);
    }
    --depth_;
    start_line();
    text_ += '}';
  }

  void print_node(const Node& node, Names& names) {
    start_line();
    for (const Value* result : node.results()) names.define(result);
    print_definitions(node.results(), names);
    text_ += node.results().empty() ? "" : " = ";
    text_ += node.op().name();
    for (size_t i = 0; i < node.operands().size(); ++i)
      text_ += (i == 0 ? " " : ", ") + names.of(node.operand(i));
    for (const Attribute& attribute : node.op().attributes()) {
      if (goes_without_saying(node.op(), attribute)) continue;
      text_ += fmt::format(" {}=", attribute.name);
      std::visit([&](auto field) { print_field(field); }, attribute.field);
    }
    print_source(node.source());
  }

  void print_definitions(const Values& values, const Names& names) {
    for (const Value* value : values)
      text_ +=
          fmt::format("{}{}: {}", value->index() == 0 ? "" : ", ", names.of(value), sizes_.of(value->type()));
  }

  void print_source(const std::string& source) {
    if (options_.sources && !source.empty()) text_ += " from " + quote(source);
  }

  void start_line() { text_ += '\n' + std::string(2 * depth_, ' '); }

  void print_field(const bool* flag) { text_ += *flag ? "true" : "false"; }
  void print_field(const int64_t* integer) { text_ += std::to_string(*integer); }
  void print_field(const double* real) { text_ += spell(*real); }
  void print_field(const std::string* name) { text_ += quote_unless_identifier(*name); }
  void print_field(const DType* dtype) { text_ += to_string(*dtype); }
  void print_field(const Ints* integers) { text_ += to_string(*integers); }
  void print_field(const Dim* dim) { text_ += sizes_.of(*dim); }
  void print_field(const Shape* shape) { text_ += sizes_.of(*shape); }
  void print_field(Choice choice) { text_ += choice.names[*choice.value]; }
  void print_field(const Body* body) { print_graph(**body, nullptr); }

  void print_field(const TensorType* type) { text_ += sizes_.of(*type); }

  void print_field(const Effect* effect) {
    text_ += fmt::format("{} {}", Effect::kind_names[static_cast<int>(effect->kind)],
                         Resource::kind_names[static_cast<int>(effect->resource.kind)]);
    if (!effect->resource.name.empty()) text_ += ' ' + quote(effect->resource.name);
    if (effect->whole_region) text_ += " whole";
    if (effect->stage != 0) text_ += fmt::format(" stage {}", effect->stage);
    if (effect->target != Effect::Target::resource)
      text_ += fmt::format(" of {} {}", Effect::target_names[static_cast<int>(effect->target)],
                           effect->target_index);
  }

  template <class Item>
  void print_field(const std::vector<Item>* items) {
    text_ += '[';
    for (const Item& item : *items) {
      text_ += &item == items->data() ? "" : ", ";
      print_field(&item);
    }
    text_ += ']';
  }

  void print_field(const Literal* literal) {
    text_ += to_string(literal->type()) + ' ';
    const bool is_small = literal->type().elements().constant() <= most_inline_elements;
    if (const auto elements = is_small ? spell_elements(literal->array()) : std::nullopt) {
      text_ += *elements;
    } else if (is_small || options_.large_constants) {
      const auto [entry, is_new] = data_numbers_.emplace(*literal, data_.size());
      if (is_new) data_.push_back(*literal);
      text_ += fmt::format("@{}", entry->second);
    } else {
      text_ += "...";
    }
  }

  TextOptions options_;
  std::string text_;
  int depth_ = 0;
  std::map<std::string, Bounds> declared_;
  SizeNames sizes_;
  std::vector<Literal> data_;
  std::unordered_map<Literal, size_t> data_numbers_;
};

}  // namespace
}  // namespace text

std::string to_text(const Module& module, TextOptions options) {
  text::Printer printer(options);
  for (const Variable& variable : module.variables) printer.print_variable(variable);
  for (const Entry& entry : module.entries) printer.print_top_level(entry.graph, &entry);
  printer.print_metadata(module.metadata);
  return std::move(printer).finish();
}

std::string to_text(const Graph& graph, TextOptions options) {
  text::Printer printer(options);
  printer.print_top_level(graph, nullptr);
  return std::move(printer).finish();
}

}  // namespace kiln
