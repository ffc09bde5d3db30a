#include "kiln/capture/onnx/description.h"

#include <nlohmann/json.hpp>

#include <set>

namespace kiln::onnx {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// Each size is a number, a name or null.
Json describe(const ValueInfoProto& value) {
  Json shape = value.shape ? Json::array() : Json();
  for (const ValueInfoProto::Dimension& size :
       value.shape.value_or(std::vector<ValueInfoProto::Dimension>())) {
    if (const auto* name = std::get_if<std::string_view>(&size))
      shape.push_back(name->empty() ? Json() : Json(*name));
    else
      shape.push_back(std::get<int64_t>(size) < 0 ? Json() : Json(std::get<int64_t>(size)));
  }
  return {{"name", value.name}, {"type", value.type}, {"shape", shape}};
}

}  // namespace

Metadata describe(const ModelProto& model) {
  Metadata metadata;
  for (const auto& [key, value] : model.metadata) {
    if (key.starts_with("kiln."))
      fail("the key '{}' of the model's metadata is kept for Kiln's own use", key);
    metadata.emplace(key, value);
  }
  const GraphProto& graph = model.graph;
  std::set<std::string_view> initialized;
  for (const TensorProto& dense : graph.initializers) initialized.insert(dense.name);
  for (const SparseTensorProto& sparse : graph.sparse_initializers) initialized.insert(sparse.values.name);
  // Before this version every initializer had to be listed as an input.
  constexpr int64_t first_with_defaults = 4;
  Json inputs = Json::array(), defaults = Json::array(), outputs = Json::array();
  for (const ValueInfoProto& input : graph.inputs)
    if (!initialized.contains(input.name))
      inputs.push_back(describe(input));
    else if (model.ir_version >= first_with_defaults)
      defaults.push_back(describe(input));
  for (const ValueInfoProto& output : graph.outputs) outputs.push_back(describe(output));
  metadata["kiln.onnx"] = text_of({{"producer_name", model.producer_name},
                                   {"domain", model.domain},
                                   {"version", model.model_version},
                                   {"description", model.doc_string},
                                   {"graph_name", graph.name},
                                   {"graph_description", graph.doc_string},
                                   {"inputs", inputs},
                                   {"inputs_with_defaults", defaults},
                                   {"outputs", outputs}});
  return metadata;
}

void describe_labels(std::string_view output, const Labels& labels, Metadata& metadata) {
  const std::string key =
      fmt::format("kiln.{}.{}", labels.role == Labels::Role::keys ? "keys" : "labels", output);
  metadata[key] = text_of(std::visit([](const auto& list) { return Json(list); }, labels.list));
}

void describe_sequence(std::string_view output, std::optional<size_t> items, Metadata& metadata) {
  metadata[fmt::format("kiln.items.{}", output)] = text_of(items ? Json(*items) : Json());
}

}  // namespace kiln::onnx
