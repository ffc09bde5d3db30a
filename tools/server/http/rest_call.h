#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kiln/server/service/service.h"

namespace kiln::server {

inline constexpr const char* json_length_header = "Inference-Header-Content-Length";

/// What matters of an HTTP request's header.
struct RequestHead {
  std::string verb, target, content_type, content_encoding;
  std::optional<std::string> json_length;  ///< Where binary tensors follow the JSON.
  bool is_from_web_page = false;
};

/// An HTTP response, or one event of a stream of them.
struct Reply {
  Status status = Status::ok;
  std::vector<std::pair<const char*, std::string>> headers;
  std::vector<std::string> body;  ///< In pieces, so that tensors are not copied again.
  std::optional<Claim> memory;
  bool is_event = false, is_last = true;
};

/// Turns a request that a connection has read into a call of the service, and its answers into replies.
class RestCall final : public Call {
 public:
  /// Any thread may call `deliver`.
  RestCall(Environment& environment, Service& service, std::string peer, RequestHead head,
           std::function<void(Reply)> deliver);

  void serve(std::string body, Claim memory);

 private:
  void expect_known_call() const;
  void dispatch(std::string& body, Claim& memory);
  Request read_request(std::string_view body) const;

  void send(json description) override;
  void send(Response response) override;
  void send(const Refusal& refusal) override;
  Reply reply_for(Response& response);

  Service& service_;
  const RequestHead head_;
  const std::function<void(Reply)> deliver_;
  bool must_be_post_ = false, is_streaming_ = false;
};

}  // namespace kiln::server
