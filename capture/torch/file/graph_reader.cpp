#include "kiln/capture/torch/file/graph_reader.h"

#include <algorithm>
#include <cmath>

#include "kiln/support/limits.h"

namespace kiln::torch {
namespace {

constexpr int strided_layout = 7;

/// For a complex type, that of its parts.
DType read_dtype(const Json& code) {
  using enum DType;
  static const std::map<int64_t, DType> dtypes{
      {1, u8},       {2, i8},    {3, i16},  {4, i32},  {5, i64},  {6, f16}, {7, f32},  {8, f64},
      {12, boolean}, {13, bf16}, {28, u16}, {34, u32}, {35, u64}, {9, f16}, {10, f32}, {11, f64}};
  const int64_t number = read_integer(code);
  if (dtypes.contains(number)) return dtypes.at(number);
  if (number >= 29 && number <= 33) fail("the model has 8-bit float tensors, which are not supported");
  fail("the model has tensors of the unknown element type {}", number);
}

double read_real(const Json& number) {
  if (number == "Infinity") return INFINITY;
  if (number == "-Infinity") return -INFINITY;
  return number == "NaN" ? NAN : number.get<double>();
}

/// A SymInt, SymFloat or SymBool.
Argument read_number(const Json& tagged, Formula::Kind formula_kind = Formula::Kind::integer) {
  const auto [kind, value] = alternative(tagged);
  if (kind == "as_expr") return {Formula{formula_kind, value.at("expr_str")}};
  if (kind == "as_float") return {read_real(value)};
  return kind == "as_bool" ? Argument{value.get<bool>()} : Argument{read_integer(value)};
}

bool is_complex_code(int64_t code) { return code >= 9 && code <= 11; }

Argument doubled(const Argument& number) {
  if (const auto* formula = number.as<Formula>())
    return {Formula{formula->kind, fmt::format("Mul(Integer(2), {})", formula->text)}};
  if (!number.as<int64_t>()) fail("a tensor's stride or offset is not an integer");
  return {(Dim(*number.as<int64_t>()) * 2).constant()};
}

TensorMeta as_parts(TensorMeta meta) {
  std::ranges::transform(meta.strides, meta.strides.begin(), doubled);
  return {meta.dtype, joined(meta.sizes, {{int64_t{2}}}), joined(meta.strides, {{int64_t{1}}}),
          doubled(meta.offset), true};
}

bool touches_complex(const FxNode& node, const FxGraph& graph) {
  Argument::List all = node.results;
  for (const auto& [name, argument] : node.arguments) all.push_back(argument);
  return std::ranges::any_of(flattened(all), [&](const Argument& item) { return graph.is_complex(item); });
}

/// The stack is "key,path,class;key,path,class;...", outermost module first.
std::string read_source(const Json& node) {
  const std::string stack = node.at("metadata").value("nn_module_stack", "");
  const size_t path_start = stack.find(',', stack.rfind(';') + 1) + 1;
  const std::string path = stack.substr(path_start, stack.rfind(',') - path_start);
  const std::string name = node.at(node.contains("name") && node["name"].is_string() ? "name" : "target");
  return path.empty() ? name : path + '/' + name;
}

/// The trace has two lines for each call of a function named forward: where it is, and the code there.
bool is_in_custom_function(const Json& node) {
  const std::string trace = node.at("metadata").value("stack_trace", "");
  const size_t applied = trace.find(".apply(");
  // Of a forward that returns its argument, only the view that autograd takes of that remains.
  return applied != std::string::npos && (trace.find(", in forward", applied) != std::string::npos ||
                                          node.at("target") == "torch.ops.aten.view_as.default");
}

class GraphReader {
 public:
  GraphReader(const Json& stored, int depth) : stored_(stored), depth_(depth) {
    if (depth > deepest_body) fail("graphs are nested more than {} deep", deepest_body);
  }

  FxGraph read() const {
    FxGraph graph{arguments(stored_.at("inputs")), {}, arguments(stored_.at("outputs")), {}};
    for (const Json& stored : stored_.at("nodes")) graph.nodes.push_back(node(stored));
    for (const auto& [name, meta] : stored_.at("tensor_values").items())
      graph.tensors.emplace(name, read_meta(meta));
    for (FxNode& node : graph.nodes) node.is_complex = touches_complex(node, graph);
    return graph;
  }

 private:
  FxNode node(const Json& stored) const {
    constexpr std::string_view prefix = "torch.ops.";
    FxNode node{stored.at("target"), read_source(stored), {}, arguments(stored.at("outputs"))};
    if (node.target.starts_with(prefix)) node.target.erase(0, prefix.size());
    node.is_in_custom_function = is_in_custom_function(stored);
    for (const Json& input : stored.at("inputs"))
      node.arguments.emplace_back(input.at("name"), argument(input.at("arg")));
    return node;
  }

  Argument::List arguments(const Json& stored) const {
    Argument::List list;
    for (const Json& item : stored) list.push_back(argument(item));
    return list;
  }

  Argument argument(const Json& tagged) const {
    const auto [kind, value] = alternative(tagged);
    if (!value.is_array()) return single(kind, value);
    // A list's kind is the plural of its items'.
    Argument::List list;
    for (const Json& item : value) list.push_back(single(kind.substr(0, kind.size() - 1), item));
    return {std::move(list)};
  }

  Argument single(const std::string& kind, const Json& value) const {
    if (kind == "as_none") return {};
    if (kind == "as_bool") return {value.get<bool>()};
    if (kind == "as_int") return {read_integer(value)};
    if (kind == "as_float") return {read_real(value)};
    if (kind == "as_string") return {value.get<std::string>()};
    if (kind == "as_complex") return {std::complex(read_real(value.at("real")), read_real(value.at("imag")))};
    if (kind == "as_scalar_type") return {read_dtype(value)};
    if (kind == "as_tensor") return {TensorName{value.at("name")}};
    if (kind == "as_optional_tensor")
      return value.contains("as_none") ? Argument{} : single("as_tensor", value.at("as_tensor"));
    if (kind == "as_sym_bool") return symbolic(value, "sym_bool_values", Formula::Kind::boolean);
    if (kind == "as_sym_int") return symbolic(value, "sym_int_values", Formula::Kind::integer);
    if (kind == "as_sym_float") return symbolic(value, "sym_float_values", Formula::Kind::real);
    if (kind == "as_graph")
      return {std::make_shared<FxGraph>(GraphReader(value.at("graph"), depth_ + 1).read())};
    return {Opaque{kind}};
  }

  /// The graph lists a formula for each named number, so the nodes that compute them need not be run.
  Argument symbolic(const Json& value, const char* table, Formula::Kind kind) const {
    return read_number(
        value.contains("as_name") ? stored_.at(table).at(value["as_name"].get<std::string>()) : value, kind);
  }

  const Json& stored_;
  int depth_;
};

}  // namespace

FxGraph read_graph(const Json& stored) { return GraphReader(stored, 0).read(); }

TensorMeta read_meta(const Json& stored) {
  if (stored.at("layout") != strided_layout) fail("the model has sparse tensors, which are not supported");
  TensorMeta meta{read_dtype(stored.at("dtype")), {}, {}, read_number(stored.at("storage_offset"))};
  for (const Json& size : stored.at("sizes")) meta.sizes.push_back(read_number(size));
  for (const Json& stride : stored.at("strides")) meta.strides.push_back(read_number(stride));
  if (meta.sizes.size() != meta.strides.size()) fail("a tensor does not have one stride for each axis");
  return is_complex_code(read_integer(stored.at("dtype"))) ? as_parts(meta) : meta;
}

}  // namespace kiln::torch
