// The bodies of the REST calls: the Open Inference Protocol's, and those of Triton's extensions for binary
// tensors and for generation.
#pragma once

#include <string>
#include <string_view>

#include "kiln/server/calls/messages.h"

namespace kiln::server {

/// `binary` holds the tensors that are sent as bytes.
Request read_inference(std::string_view text, std::string_view binary, MemoryLimit& memory);
Request read_generation(std::string_view text, MemoryLimit& memory);
/// For the repository's calls, whose bodies may be empty.
Parameters read_repository_parameters(std::string_view text, MemoryLimit& memory);

/// `fields` says whose answer it is. The outputs that travel as bytes are to follow the text, in order.
std::string write_inference(const json& fields, const Response& response);
std::string write_generation(json fields, const Response& response);

}  // namespace kiln::server
