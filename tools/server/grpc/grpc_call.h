#pragma once

#include <functional>
#include <optional>
#include <string>

#include "kiln/server/grpc/rpc_methods.h"
#include "kiln/server/service/service.h"

namespace kiln::server {

/// A message, or else the error with which the RPC ends.
struct GrpcReply {
  std::string message;
  std::optional<Refusal> refusal;
  std::optional<Claim> memory;
  bool is_last = true;  ///< Of its call.
};

/// Turns a message of an RPC into a call of the service, and its answers into replies.
class GrpcCall final : public Call {
 public:
  /// Any thread may call `deliver`.
  GrpcCall(Environment& environment, Service& service, std::string peer, const RpcMethod& rpc_method,
           std::function<void(GrpcCall*, GrpcReply)> deliver);

  /// Calls `copy_message` at once, if the server can take a message of this size. Calls `on_submitted`, on
  /// any thread, once the call has its position in a queue or has been refused.
  void serve(size_t bytes, const std::function<std::string()>& copy_message,
             std::function<void()> on_submitted);

 private:
  void dispatch(std::string& message, Claim& memory);

  void send(json description) override;
  void send(Response response) override;
  void send(const Refusal& refusal) override;

  Service& service_;
  const RpcMethod& rpc_method_;
  const std::function<void(GrpcCall*, GrpcReply)> deliver_;
};

}  // namespace kiln::server
