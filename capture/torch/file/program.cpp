#include "kiln/capture/torch/file/program.h"

#include "kiln/capture/torch/file/archive.h"
#include "kiln/capture/torch/file/graph_reader.h"
#include "kiln/capture/torch/file/pytree.h"

namespace kiln::torch {
namespace {

constexpr int schema_major = 8;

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
  Program program{.graph = read_graph(module.at("graph"))};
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
