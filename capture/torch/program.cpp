#include "kiln/capture/torch/program.h"

#include <nlohmann/json.hpp>

#include "kiln/capture/torch/archive.h"
#include "kiln/support/limits.h"

namespace kiln::torch {
namespace {

using Json = nlohmann::json;

constexpr int schema_major = 8;
constexpr int strided_layout = 7;

/// A union is an object with one member.
std::pair<std::string, const Json&> alternative(const Json& tagged) {
  if (!tagged.is_object() || tagged.size() != 1) fail("the archive's JSON is malformed: expected a union");
  return {tagged.begin().key(), tagged.begin().value()};
}

bool is_int64(const Json& number) {
  return number.is_number_unsigned() ? number.get<uint64_t>() <= INT64_MAX : number.is_number_integer();
}

/// The library would convert a number of any kind, whether or not it fits.
int64_t read_integer(const Json& number) {
  if (!is_int64(number)) fail("the archive has something else where a 64-bit integer belongs");
  return number;
}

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

TensorMeta read_meta(const Json& stored) {
  if (stored.at("layout") != strided_layout) fail("the model has sparse tensors, which are not supported");
  TensorMeta meta{read_dtype(stored.at("dtype")), {}, {}, read_number(stored.at("storage_offset"))};
  for (const Json& size : stored.at("sizes")) meta.sizes.push_back(read_number(size));
  for (const Json& stride : stored.at("strides")) meta.strides.push_back(read_number(stride));
  if (meta.sizes.size() != meta.strides.size()) fail("a tensor does not have one stride for each axis");
  return is_complex_code(read_integer(stored.at("dtype"))) ? as_parts(meta) : meta;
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

/// The weights and constants that an archive holds.
class Payloads {
 public:
  Payloads(const Archive& archive, const std::string& model) : archive_(archive) {
    for (const char* folder : {"weights", "constants"}) {
      const std::string config = fmt::format("data/{0}/{1}_{0}_config.json", folder, model);
      if (!archive.members().contains(config))
        fail("the {} are pickled, and Kiln never unpickles; export the model with a newer PyTorch", folder);
      configs_[folder] = std::move(Json::parse(archive.text(config)).at("config"));
    }
  }

  Weight weight(const std::string& path) const {
    for (const auto& [folder, config] : configs_) {
      if (!config.contains(path)) continue;
      const Json& payload = config[path];
      if (payload.at("use_pickle").get<bool>())
        fail("'{}' is pickled, as a tensor subclass would be, and Kiln never unpickles", path);
      const std::string member =
          fmt::format("data/{}/{}", folder, payload.at("path_name").get<std::string>());
      const TensorMeta meta = read_meta(payload.at("tensor_meta"));
      const std::span<const std::byte> bytes = archive_.bytes(member);
      const int64_t elements = std::ssize(bytes) / size_of(meta.dtype);
      return {path,
              member,
              Array(meta.dtype, {elements}, bytes.first(elements * size_of(meta.dtype)), archive_.file()),
              meta,
              false,
              payload["tensor_meta"].value("requires_grad", true)};
    }
    fail("the archive does not hold '{}'", path);
  }

 private:
  const Archive& archive_;
  std::map<std::string, Json> configs_;
};

/// Appends a name for each leaf of a pytree: the keys on the way to it, or nothing if there are none.
void name_leaves(const Json& tree, const std::string& name, int depth, std::vector<std::string>& names) {
  if (depth > deepest_body) fail("the outputs are nested more than {} deep", deepest_body);
  if (tree.at("type").is_null()) return names.push_back(name);
  const Json& children = tree.at("children_spec");
  const Json keys =
      Json::parse(tree.at("context").is_string() ? tree["context"].get<std::string>() : "", nullptr, false);
  for (size_t i = 0; i < children.size(); ++i) {
    const bool has_key = keys.is_array() && keys.size() == children.size() && keys[i].is_string();
    const std::string key = has_key ? keys[i].get<std::string>() : name.empty() ? "" : std::to_string(i);
    name_leaves(children.at(i), name.empty() ? key : fmt::format("{}.{}", name, key), depth + 1, names);
  }
}

std::vector<std::string> result_names(const Json& module) {
  std::vector<std::string> names;
  const std::string tree = module.at("module_call_graph").at(0).at("signature").at("out_spec");
  name_leaves(Json::parse(tree).at(1), "", 0, names);
  return names;
}

/// The keys of a pytree node's children. They are positions in a tuple or a list.
InputPath keys_of(const Json& tree) {
  const Json& type = tree.at("type");
  const Json context =
      Json::parse(tree.at("context").is_string() ? tree["context"].get<std::string>() : "", nullptr, false);
  InputPath keys(tree.at("children_spec").size());
  for (size_t i = 0; i < keys.size(); ++i) {
    if (type == "builtins.tuple" || type == "builtins.list")
      keys[i] = std::to_string(i);
    else if (context.is_array() && context.size() == keys.size() && context[i].is_primitive())
      keys[i] = context[i].is_string() ? context[i].get<std::string>() : context[i].dump();
  }
  return keys;
}

void add_leaf_paths(const Json& tree, const InputPath& path, std::vector<InputPath>& paths) {
  if (std::ssize(path) > deepest_body) fail("the inputs are nested more than {} deep", deepest_body);
  if (tree.at("type").is_null()) return paths.push_back(path);
  for (size_t i = 0; const auto& key : keys_of(tree))
    add_leaf_paths(tree["children_spec"].at(i++), joined(path, {key}), paths);
}

/// The tree of the inputs is a pair: the positional arguments, and those by name.
std::vector<InputPath> input_paths(const Json& module) {
  const Json& signature = module.at("module_call_graph").at(0).at("signature");
  const Json tree = Json::parse(signature.at("in_spec").get<std::string>());
  const Json &pair = tree.at(1).at("children_spec"), names = signature.value("forward_arg_names", Json());
  std::vector<InputPath> paths;
  for (size_t i = 0; const Json& argument : pair.at(0).at("children_spec")) {
    add_leaf_paths(argument, i < names.size() ? InputPath{names.at(i).get<std::string>()} : InputPath(1),
                   paths);
    ++i;
  }
  add_leaf_paths(pair.at(1), {}, paths);
  return paths;
}

void read_signature(const Json& module, const Payloads& payloads, Program& program) {
  std::map<std::string, std::string> inputs_by_path;
  const std::vector<InputPath> paths = input_paths(module);
  for (const Json& tagged : module.at("signature").at("input_specs")) {
    const auto [kind, spec] = alternative(tagged);
    // Export has already put a constant input's value wherever it is used.
    if (kind == "user_input" || kind == "constant_input") {
      if (program.input_paths.size() == paths.size()) fail("the signature does not match the graph");
      program.input_paths.emplace_back(spec.value("/arg/as_tensor/name"_json_pointer, ""),
                                       paths[program.input_paths.size()]);
      continue;
    }
    if (kind != "parameter" && kind != "buffer" && kind != "tensor_constant")
      fail("inputs of the kind {} are not supported", kind);
    const std::string path = spec.at(kind + "_name"), input = spec.at("arg").at("name");
    program.weights.emplace(input, payloads.weight(path)).first->second.is_parameter = kind == "parameter";
    inputs_by_path[path] = input;
  }
  const std::vector<std::string> names = result_names(module);
  size_t results = 0;
  for (const Json& tagged : module.at("signature").at("output_specs")) {
    const auto [kind, spec] = alternative(tagged);
    if (kind == "user_output") {
      program.outputs.push_back({results < names.size() ? names[results++] : "", {}});
    } else if (kind == "user_input_mutation") {
      program.outputs.push_back({"", spec.at("user_input_name").get<std::string>()});
    } else if (kind == "buffer_mutation" || kind == "parameter_mutation") {
      program.outputs.push_back(
          {"", inputs_by_path[spec.at(kind == "buffer_mutation" ? "buffer_name" : "parameter_name")]});
    } else {
      fail("outputs of the kind {} are not supported", kind);
    }
  }
  if (program.outputs.size() != program.graph.outputs.size()) fail("the signature does not match the graph");
}

std::string model_name(const Archive& archive) {
  const Archive::Members& members = archive.members();
  if (members.contains("data.pkl"))
    fail("this is a pickle from torch.save or torch.jit.save; Kiln reads what torch.export.save writes");
  if (!members.contains("archive_format") || archive.text("archive_format") != "pt2")
    fail("not an archive as a recent torch.export.save writes one");
  if (archive.text("archive_version") != "0")
    fail("archive version {} is unknown; Kiln reads version 0", archive.text("archive_version"));
  if (archive.text("byteorder") != "little") fail("the weights are not little-endian");
  constexpr std::string_view folder = "models/", extension = ".json";
  std::vector<std::string> names;
  for (const auto& [member, bytes] : members)
    if (member.starts_with(folder) && member.ends_with(extension))
      names.push_back(member.substr(folder.size(), member.size() - folder.size() - extension.size()));
  if (names.size() != 1) fail("expected one exported program in the archive, found {}", names.size());
  return names.front();
}

Program read_program(const Archive& archive) {
  const std::string name = model_name(archive);
  const Json stored = Json::parse(archive.text(fmt::format("models/{}.json", name)));
  const Json& version = stored.at("schema_version");
  if (const int64_t major = read_integer(version.at("major")); major != schema_major)
    fail("export schema version {}.{} is unknown; Kiln reads version {}", major,
         read_integer(version.at("minor")), schema_major);
  const Json& module = stored.at("graph_module");
  Program program{.graph = GraphReader(module.at("graph"), 0).read()};
  read_signature(module, Payloads(archive, name), program);
  for (const auto& [symbol, range] : stored.at("range_constraints").items()) {
    const Json &min = range.at("min_val"), &max = range.at("max_val");
    // A bound is null, or a Python integer of any size.
    program.ranges[symbol] = {is_int64(min) ? min.get<int64_t>() : 0,
                              is_int64(max) ? max.get<int64_t>() : unbounded};
  }
  if (stored.contains("guards_code"))
    for (const Json& guard : stored["guards_code"]) program.guards.push_back(guard);
  return program;
}

}  // namespace

Argument::List flattened(const Argument::List& arguments) {
  Argument::List items;
  for (const Argument& argument : arguments)
    items = joined(std::move(items),
                   argument.as<Argument::List>() ? *argument.as<Argument::List>() : Argument::List{argument});
  return items;
}

std::vector<std::string> tensor_operands(const FxNode& node) {
  std::vector<std::string> names;
  for (const auto& [name, argument] : node.arguments)
    for (const Argument& item : flattened({argument}))
      if (const auto* tensor = item.as<TensorName>()) names.push_back(tensor->name);
  return names;
}

Program read_program(const std::string& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  try {
    return read_program(Archive(path, file));
  } catch (const Json::exception& error) {
    fail("{}: the archive's JSON is malformed: {}", path, error.what());
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

}  // namespace kiln::torch
