// The methods of the Open Inference Protocol, with Triton's further ones and gRPC's own health check.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/server/calls/call.h"

namespace kiln::server {

/// How a field of a description's JSON is written as a field of a protocol buffer. A list is a repeated
/// field.
struct Field {
  std::string_view name;  ///< If it is empty, the field is the whole description.
  uint32_t number;
  std::vector<Field> fields = {};            ///< Those of a message, or of the values of a map.
  std::map<json, int32_t> enumerators = {};  ///< Those of an enum.
  bool is_map = false;
};

struct RpcMethod {
  Method method = Method::unknown;
  std::vector<Field> answer = {};  ///< If it is a description.
  bool is_stream = false;
};

/// By its path. One that is not served has the method `unknown`.
const RpcMethod& method_named(const std::string& path);

}  // namespace kiln::server
