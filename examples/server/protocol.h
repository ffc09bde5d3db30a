// The messages of the Open Inference Protocol, with Triton's extension for binary tensors.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <string_view>

#include "model.h"

namespace server {

/// The body of a request or a response: JSON, and then any tensors that are sent as bytes.
template <class Text>
struct Message {
  Text header;
  Text binary;
};

nlohmann::json server_metadata();
nlohmann::json model_metadata(const std::string& name, const Version& version);

/// What a request's path names.
struct Target {
  /// Throws a Refusal if the path names another version.
  void expect(const Version& actual) const;

  std::string name;
  Model& model;
  std::optional<std::string> version;
};

Message<std::string> infer(const Target& target, const Message<std::string_view>& request);

/// Names may be any bytes, and JSON must be UTF-8.
std::string to_text(const nlohmann::json& value);

}  // namespace server
