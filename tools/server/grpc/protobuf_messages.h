// The protocol buffers of the gRPC calls. They are read in place with protozero: generated classes would copy
// each tensor twice more, and allocate a hundred times the size of a message that is all empty fields.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "kiln/server/grpc/rpc_methods.h"

namespace kiln::server {

/// What a request is about. Of a request to run a model, it leaves out the tensors and the parameters.
struct Question {
  std::string model, version, id;
  Parameters parameters;
};

Question read_question(Method method, std::string_view message);
Request read_infer_request(std::string_view message, MemoryLimit& memory);

/// Says whose answer it is.
struct Heading {
  std::string_view model, version, id;
  bool is_in_stream;
};

std::string write_infer_response(const Heading& heading, const Response& response);
std::string write_stream_error(const Heading& heading, const Refusal& refusal);
std::string write_description(std::span<const Field> fields, const json& description);

}  // namespace kiln::server
