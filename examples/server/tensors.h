// Element types and elements, as the protocol spells them.
#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "kiln/runtime.hpp"

namespace server {

using nlohmann::json;

/// "FP32", "INT64" and so on. A type that the protocol lacks has Kiln's name.
std::string datatype_of(kiln_dtype dtype);

/// Takes a flat list, or lists nested as `shape` is.
std::vector<std::byte> elements_from_json(const json& data, kiln_dtype dtype,
                                          const std::vector<int64_t>& shape);
std::vector<std::byte> elements_from_bytes(std::string_view data, kiln_dtype dtype,
                                           const std::vector<int64_t>& shape);

/// Throws a Refusal for a type whose elements can only be sent as bytes.
void expect_form_in_json(kiln_dtype dtype);

/// A flat list, in JSON but for its NaNs and infinities.
std::string elements_to_text(const kiln::runtime::TensorView& tensor);

}  // namespace server
