#include "kiln/server/http/rest_messages.h"

#include <fmt/format.h>

#include <utility>

#include "kiln/server/http/json_elements.h"

namespace kiln::server {
namespace {

using Type = json::value_t;

bool has(const json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }

json& field(json& object, const char* key, Type type) {
  if (!object.contains(key) || object[key].type() != type)
    throw Refusal(fmt::format("expected '{}', as a JSON {}", key, json(type).type_name()));
  return object[key];
}

json take_parameters(json& object) {
  return has(object, "parameters") ? std::move(field(object, "parameters", Type::object)) : json::object();
}

json& tensors_in(json& object, const char* key) {
  json& list = field(object, key, Type::array);
  if (list.size() > most_tensors)
    throw Refusal(fmt::format("a request may have at most {} {}", most_tensors, key));
  return list;
}

std::vector<int64_t> read_shape(std::string_view list, Claim& memory) try {
  const Tensor sizes = read_integers(list, memory);
  const std::span<const int64_t> shape = sizes.view().as<int64_t>();
  return {shape.begin(), shape.end()};
} catch (const Refusal& refusal) {
  throw Refusal(std::string("its shape: ") + refusal.what(), refusal.status);
}

/// Takes the tensor's bytes, if it has any, off the front of `binary`.
Tensor read_input(json& given, const Outline& outline, std::string_view& binary, Claim& memory) {
  const std::string name = field(given, "name", Type::string);
  try {
    Tensor tensor{name, dtype_named(field(given, "datatype", Type::string).get<std::string>()),
                  read_shape(outline.list_for(field(given, "shape", Type::array)), memory)};
    if (const auto size = Parameters(take_parameters(given)).count("binary_data_size")) {
      if (*size > binary.size()) throw Refusal("the request ends within its binary data");
      memory.add(*size, for_request);
      tensor.assign(binary.substr(0, *size));
      binary.remove_prefix(*size);
    } else {
      read_elements(outline.list_for(field(given, "data", Type::array)), tensor, memory);
    }
    return tensor;
  } catch (const Refusal& refusal) {
    throw refusal.of_input(name);
  }
}

Tensor read_tokens(const std::string& name, std::string_view list, Claim& memory) try {
  Tensor tokens = read_integers(list, memory);
  tokens.name = name;
  return tokens;
} catch (const Refusal& refusal) {
  throw refusal.of_input(name, "; other tensors than tokens go to NAME:generate/infer");
}

Form form_of(bool is_binary) { return is_binary ? Form::bytes : Form::text; }

/// The text of an object, open for the value of one more field.
std::string open_field(const json& object, std::string_view key) {
  std::string text = to_text(object);
  text.back() = ',';
  return text + to_text(key) + ":";
}

}  // namespace

Request read_inference(std::string_view text, std::string_view binary, MemoryLimit& memory) {
  constexpr int depth_of_tensors = 3;
  Request request(memory);
  Outline outline(text, depth_of_tensors, request.memory);
  json& asked = outline.tree();
  if (has(asked, "id")) request.id = field(asked, "id", Type::string);
  for (json& given : tensors_in(asked, "inputs"))
    request.inputs.push_back(read_input(given, outline, binary, request.memory));
  if (!binary.empty()) throw Refusal("the request has binary data that belongs to no input");
  request.parameters = Parameters(take_parameters(asked));
  const bool are_binary = request.parameters.flag("binary_data_output");
  request.form = form_of(are_binary);
  if (has(asked, "outputs"))
    for (json& given : tensors_in(asked, "outputs"))
      request.outputs.push_back(
          {field(given, "name", Type::string),
           form_of(Parameters(take_parameters(given)).flag("binary_data", are_binary))});
  return request;
}

/// As in Triton, a field that is a list is an input, and any other is a parameter.
Request read_generation(std::string_view text, MemoryLimit& memory) {
  Request request(memory);
  Outline outline(text, 1, request.memory);
  json& asked = outline.tree();
  if (!asked.is_object()) throw Refusal("expected a JSON object");
  if (asked.contains("text_input"))
    throw Refusal("the server has no tokenizer, so give 'input_ids' instead of 'text_input'");
  request.form = Form::text;
  json parameters = take_parameters(asked);
  for (const auto& [key, value] : asked.items()) {
    if (key == "parameters" || value.is_null()) continue;
    if (key == "id") {
      request.id = field(asked, "id", Type::string);
    } else if (!value.is_array()) {
      if (!parameters.emplace(key, std::move(value)).second) throw Refusal("'" + key + "' is given twice");
    } else {
      request.inputs.push_back(read_tokens(key, outline.list_for(value), request.memory));
    }
  }
  request.parameters = Parameters(std::move(parameters));
  return request;
}

Parameters read_repository_parameters(std::string_view text, MemoryLimit& memory) {
  if (text.empty()) return Parameters();
  Claim for_tree(memory);
  Outline outline(text, 1, for_tree);
  json& asked = outline.tree();
  if (!asked.is_object()) throw Refusal("expected a JSON object");
  return Parameters(asked.contains("parameters") ? take_parameters(asked) : std::move(asked));
}

std::string write_inference(const json& fields, const Response& response) {
  std::string text = open_field(fields, "outputs") + "[";
  for (const auto& [tensor, form] : response.outputs) {
    if (text.back() != '[') text += ',';
    json output{{"name", tensor.name}, {"datatype", datatype_of(tensor.dtype)}, {"shape", tensor.shape}};
    if (form == Form::bytes) {
      output["parameters"]["binary_data_size"] = tensor.data.size();
      text += to_text(output);
    } else {
      write_elements(tensor, text += open_field(output, "data"));
      text += '}';
    }
  }
  text += ']';
  if (response.finish_reason)
    text += R"(,"parameters":)" + to_text({{"finish_reason", response.finish_reason}});
  text += '}';
  return text;
}

std::string write_generation(json fields, const Response& response) {
  if (response.finish_reason) fields["finish_reason"] = response.finish_reason;
  const Tensor& tokens = response.outputs.front().tensor;
  std::string text = open_field(fields, tokens.name);
  write_elements(tokens, text);
  return text + '}';
}

}  // namespace kiln::server
