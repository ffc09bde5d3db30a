#include <protozero/pbf_writer.hpp>

#include "kiln/server/grpc/protobuf_messages.h"

namespace kiln::server {
namespace {

using protozero::pbf_writer;

void add_text(pbf_writer& writer, uint32_t number, std::string_view text) {
  writer.add_bytes(number, text.data(), text.size());
}

/// An entry of a map from strings to messages.
void add_entry(pbf_writer& writer, uint32_t number, std::string_view key, const std::string& value) {
  pbf_writer entry(writer, number);
  add_text(entry, 1, key);
  entry.add_message(2, value);
}

/// A ModelInferResponse, but for its outputs.
void add_heading(pbf_writer& writer, const Heading& heading, bool is_last) {
  add_text(writer, 1, heading.model);
  add_text(writer, 2, heading.version);
  add_text(writer, 3, heading.id);
  if (!heading.is_in_stream) return;
  std::string flag;
  pbf_writer(flag).add_bool(1, is_last);
  add_entry(writer, 4, "triton_final_response", flag);
}

void add_response(pbf_writer& writer, const Heading& heading, const Response& response) {
  add_heading(writer, heading, response.is_last);
  if (response.finish_reason) {
    std::string reason;
    pbf_writer(reason).add_string(3, response.finish_reason);
    add_entry(writer, 4, "finish_reason", reason);
  }
  for (const auto& [tensor, form] : response.outputs) {
    pbf_writer output(writer, 5);
    output.add_string(1, as_utf8(tensor.name));
    output.add_string(2, datatype_of(tensor.dtype));
    output.add_packed_int64(3, tensor.shape.begin(), tensor.shape.end());
  }
  for (const auto& [tensor, form] : response.outputs) add_text(writer, 6, tensor.data);
}

void add_value(pbf_writer& writer, const Field& field, const json& value) {
  if (value.is_array())
    for (const json& item : value) add_value(writer, field, item);
  else if (field.is_map)
    for (const auto& [key, item] : value.items())
      add_entry(writer, field.number, key, write_description(field.fields, item));
  else if (value.is_object())
    writer.add_message(field.number, write_description(field.fields, value));
  else if (!field.enumerators.empty())
    writer.add_enum(field.number, field.enumerators.at(value));
  else if (value.is_string())
    writer.add_string(field.number, as_utf8(value));
  else
    writer.add_int64(field.number, value.is_boolean() ? value.get<bool>() : value.get<int64_t>());
}

}  // namespace

std::string write_infer_response(const Heading& heading, const Response& response) {
  constexpr size_t room_for_names = 256, largest_message = INT32_MAX;
  size_t bytes = room_for_names + heading.model.size() + heading.id.size();
  for (const auto& [tensor, form] : response.outputs)
    bytes += room_for_names + tensor.name.size() + tensor.data.size();
  if (bytes > largest_message)
    throw Refusal("the answer is beyond the 2 GiB that gRPC can carry", Status::too_large);
  std::string message;
  message.reserve(bytes);
  pbf_writer writer(message);
  if (heading.is_in_stream) {
    pbf_writer inner(writer, 2);
    add_response(inner, heading, response);
  } else {
    add_response(writer, heading, response);
  }
  return message;
}

std::string write_stream_error(const Heading& heading, const Refusal& refusal) {
  std::string message, inner;
  pbf_writer inner_writer(inner), writer(message);
  add_heading(inner_writer, heading, true);
  writer.add_string(1, refusal.what());
  writer.add_message(2, inner);
  return message;
}

std::string write_description(std::span<const Field> fields, const json& description) {
  std::string message;
  pbf_writer writer(message);
  for (const Field& field : fields)
    if (field.name.empty() || description.contains(field.name))
      add_value(writer, field, field.name.empty() ? description : description.at(field.name));
  return message;
}

}  // namespace kiln::server
